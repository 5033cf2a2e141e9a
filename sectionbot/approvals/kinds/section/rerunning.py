"""Running the tasks of a marker's `rerun`, which follows by itself once the section has succeeded."""

from dataclasses import replace

from sectionbot.approvals.attempts.results import done, give_up
from sectionbot.approvals.attempts.work import Work
from sectionbot.approvals.judging.facts import load_facts
from sectionbot.approvals.kinds.section.records import cover_clear, meets_a_guard
from sectionbot.approvals.kinds.section.refreshing import snapshot_for
from sectionbot.approvals.transaction import Transaction
from sectionbot.policies import gate
from sectionbot.policies.authors import Authors
from sectionbot.sections.instances import began, is_later
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import Cause


async def rerun(work: Work) -> None:
    snapshot = await snapshot_for(work)
    async with work.step() as tx:
        work.give_way_to_a_stop()
        if work.clearing.shows_in(snapshot.instances):
            return await done(work, tx)
        if _has_run_since(work, snapshot):
            work.intent.clearing = work.clearing.as_already_sent()
            return await done(work, tx)
        if cause := await _why_not(work, tx, snapshot):
            return await give_up(work, tx, cause)
        await work.about_to_clear(tx)
    if meets_a_guard(work.clearing, snapshot):
        await cover_clear(work)
    await work.clear(work.note("Run again after a section released"))
    async with work.step() as tx:
        return await done(work, tx)


async def _why_not(work: Work, tx: Transaction, snapshot: RunSnapshot) -> Cause | None:
    offer = work.offer
    if not work.clearing.is_untouched(snapshot.instances):
        return Cause.TASKS_CHANGED
    if snapshot.manifest(offer.address, offer.manifest_id) is None:
        return Cause.MARKER_RAN_AGAIN
    if (policy := work.context.policy_of(offer)) is None:
        return Cause.QUORUM_LOST
    earlier = gate.EarlierRelease(tx.now, snapshot.code.is_still(offer.preview.code), continues=True)
    facts = replace(await load_facts(tx.session, policy, offer, Authors(), tx.now), earlier=earlier)
    return None if gate.judge(facts).step is gate.Step.START else Cause.CODE_CHANGED


def _has_run_since(work: Work, snapshot: RunSnapshot) -> bool:
    """Whether the tasks of `rerun` have started since the section ended. A restored database would not know."""
    manifest, progress = snapshot.manifest(work.offer.address, work.offer.manifest_id), work.offer.progress
    tasks = snapshot.around(work.offer.address, manifest, manifest.rerun) if manifest else []
    started = {each.id for each in tasks if is_later(began(each), progress.ended if progress else None)}
    return bool(started) and all(each.id in started or each.state is None for each in tasks)
