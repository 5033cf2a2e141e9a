"""A stop. While it is pending, no other job of its run begins a write."""

from dataclasses import replace

from sectionbot.approvals.following import follow, manifest_of, still_active
from sectionbot.approvals.jobs.late_clears import is_in_doubt, write_off
from sectionbot.approvals.jobs.mending import abandon, finish
from sectionbot.approvals.jobs.work import Work
from sectionbot.audit.entry import Event
from sectionbot.sections import states
from sectionbot.sections.progress import progress
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.sections.stop import mark
from sectionbot.sections.stop import stop as stop_section
from sectionbot.store.states import LIVE, Cause, Stage, State
from sectionbot.store.tables import Offer


async def stop(work: Work) -> None:
    async with work.step() as tx:
        unanswered = [each for each in await tx.intents(work.offer) if each.stage is Stage.CLEARING]
    # Asked first: a reading from before the end of the wait would prove nothing.
    may_land = {each.id for each in unanswered if await replace(work, intent=each).clear_may_still_land()}
    snapshot = await work.read_run()
    async with work.step() as tx:
        if _has_ended(work.offer, snapshot):
            await abandon(work, tx, Cause.ALREADY_ENDED)
            # The watcher held back the outcome while the stop was pending.
            return await follow(tx, work.offer, snapshot)
        for intent in await tx.intents(work.offer):
            if intent.stage is Stage.CLEARING and intent.clearing and intent.clearing.shows_in(snapshot.instances):
                in_doubt = is_in_doubt(intent, work.offer, snapshot)
                if not (in_doubt and intent.id in may_land):
                    await finish(replace(work, intent=intent), tx, in_doubt=in_doubt)
    await work.confirm_claim()
    if manifest := manifest_of(work.offer, snapshot):
        await stop_section(work.airflow, work.offer.address, manifest, work.offer.cleared)
    else:
        for instance in still_active(work.offer, snapshot):
            await mark(work.airflow, instance, states.FAILED)
    async with work.step() as tx:
        offer = work.offer
        intents = await tx.intents(offer)
        # The lock holds the section, but such a clear would start the tasks beyond it.
        if any(each.id in may_land for each in intents):
            return await work.postpone(tx, Cause.CLEAR_UNANSWERED)
        for intent in intents:
            if intent.clear_sent_at and intent.clearing:
                write_off(offer, intent.clearing, snapshot.instances)
        offer.decided_by, offer.reason = work.intent.person, work.intent.reason
        offer.winding_down = bool(manifest and offer.cleared and not (offer.progress and offer.progress.outcome))
        await tx.drop_intents(offer)
        await tx.move(offer, State.STOPPED)
        await tx.record(Event.OUTCOME, offer, outcome=State.STOPPED)
    return None


def _has_ended(offer: Offer, snapshot: RunSnapshot) -> bool:
    """By itself, and with nothing more to come. Once a stop has locked the section, the end is that stop's."""
    manifest = manifest_of(offer, snapshot)
    if offer.state is State.RUNNING and manifest and offer.cleared and offer.address in snapshot.releases:
        rerun_is_ahead = manifest.rerun and not offer.rerunning
        return not rerun_is_ahead and progress(snapshot, offer.address, manifest, offer.cleared).outcome is not None
    return offer.state not in LIVE
