"""The jobs that follow a decision: retry, rerun, offer again and lock."""

from sectionbot.approvals.decisions.retry import retry_obstruction
from sectionbot.approvals.following import manifest_of
from sectionbot.approvals.jobs.late_clears import UNCONFIRMED, expect_one_more_try
from sectionbot.approvals.jobs.release import airflow_note, lock_again, released
from sectionbot.approvals.jobs.work import Work
from sectionbot.approvals.peers import blocker
from sectionbot.approvals.refusals import Obstructed
from sectionbot.approvals.transaction import Transaction
from sectionbot.audit.entry import Event
from sectionbot.policies.refusals import AnotherRunning, NoPolicy
from sectionbot.sections import follow_ups, states
from sectionbot.sections.instances import began, is_later
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import Cause, Job, State

_VERBS = {Job.RETRY: "Retried", Job.RERUN: "Run again after a section released", Job.AGAIN: "Offered again"}


async def clear_again(work: Work) -> None:
    """A retry or a rerun. Its clearing was fixed when it was asked for."""
    snapshot = await work.read_run()
    present = {instance.id for instance in snapshot.instances}
    async with work.step() as tx:
        if work.clearing.shows_in(snapshot.instances):
            return await cleared(work, tx)
        if work.intent.job is Job.RERUN and _has_run_since(work, snapshot):
            # There are no earlier ids to wait out: what Airflow shows is the rerun.
            followed = tuple(each.model_copy(update={"id": ""}) for each in work.clearing.instances)
            work.intent.clearing = work.clearing.model_copy(update={"instances": followed})
            return await cleared(work, tx)
        if any(instance.id not in present for instance in work.clearing.instances):
            return await abandon(work, tx, Cause.TASKS_CHANGED)
        if obstructed := await _obstruction(work, tx, snapshot):
            return await abandon(work, tx, obstructed.cause, obstructed.detail)
        await work.about_to_clear(tx)
    return await _clear(work)


async def offer_again(work: Work) -> None:
    snapshot = await work.read_run()
    address = work.offer.address
    marker = snapshot.marker(address)
    async with work.step() as tx:
        if marker is None or marker.state == states.REMOVED:
            return await abandon(work, tx, Cause.MARKER_NOT_SUCCESSFUL, states.REMOVED)
        has_executed = address in snapshot.offers and manifest_of(work.offer, snapshot) is None
        if has_executed or (marker.state not in states.FINISHED and not snapshot.ended):
            return await cleared(work, tx)
        work.intent.clearing = follow_ups.again_clearing(snapshot, address)
        await work.about_to_clear(tx)
    return await _clear(work)


async def lock_leftover(work: Work) -> None:
    await lock_again(work)
    async with work.step() as tx:
        await tx.session.delete(work.intent)


async def finish(work: Work, tx: Transaction, *, in_doubt: bool) -> None:
    """The intent's clear has taken effect, or, `in_doubt`, a clear that cannot be told from it."""
    if work.intent.job is Job.RELEASE:
        await released(work, tx, note=UNCONFIRMED if in_doubt else None)
    else:
        await cleared(work, tx)


async def cleared(work: Work, tx: Transaction) -> None:
    offer, intent = work.offer, work.intent
    await tx.session.delete(intent)
    if intent.job is Job.AGAIN:
        await tx.touch(offer)
        return
    await tx.move(offer, State.RUNNING)
    offer.cleared = offer.cleared.then(work.clearing) if offer.cleared else work.clearing
    offer.progress = None
    expect_one_more_try(offer, work.clearing)
    if intent.job is Job.RERUN:
        offer.rerunning = True
    else:
        offer.decided_by, offer.reason, offer.attempt_started_at = intent.person, intent.reason, tx.now


async def abandon(work: Work, tx: Transaction, cause: Cause, detail: str | None = None) -> None:
    """Drop the intent, and tell whoever asked for it why."""
    offer, job = work.offer, work.intent.job
    await work.tell_not_done(tx, cause, detail)
    await tx.session.delete(work.intent)
    await tx.record(Event.REFUSAL, offer, note=f"No {job}. {work.context.words.cause(cause, detail)}")
    if job is Job.RELEASE:
        await tx.reopen(offer, cause, detail)
    elif job in (Job.RETRY, Job.RERUN):
        await tx.move(offer, State.FAILED, cause, detail)
        if job is Job.RERUN:
            await tx.record(Event.OUTCOME, offer, outcome=State.FAILED)
    elif job is Job.AGAIN:
        offer.again_by = None
        await tx.touch(offer)
    elif job is Job.STOP:
        offer.stop_by = None
        await tx.touch(offer)


async def _obstruction(work: Work, tx: Transaction, snapshot: RunSnapshot) -> Obstructed | None:
    if snapshot.offers and snapshot.dag_version != work.intent.dag_version:
        return Obstructed(Cause.CODE_CHANGED, None)
    if work.intent.job is Job.RERUN:
        return None if manifest_of(work.offer, snapshot) else Obstructed(Cause.MARKER_RAN_AGAIN, None)
    policy = work.context.policy_of(work.offer)
    refusal = await blocker(tx.session, policy, work.offer, tx.now) if policy else NoPolicy()
    # The retry took its turn when it was asked for, so it is the others that wait.
    if refusal and not isinstance(refusal, AnotherRunning):
        return Obstructed(Cause.FORBIDDEN, work.context.words.refusal(refusal))
    return retry_obstruction(work.offer, snapshot)


def _has_run_since(work: Work, snapshot: RunSnapshot) -> bool:
    """Whether the tasks of `rerun` have started since the section ended, as a restored database would not know."""
    manifest, progress = manifest_of(work.offer, snapshot), work.offer.progress
    tasks = snapshot.around(work.offer.address, manifest, manifest.rerun) if manifest else []
    started = [each for each in tasks if is_later(began(each), progress.ended if progress else None)]
    return bool(started) and all(each in started or each.state is None for each in tasks)


async def _clear(work: Work) -> None:
    intent = work.intent
    await work.clear(airflow_note(_VERBS[intent.job], (intent.person,) if intent.person else (), intent.reason))
    async with work.step() as tx:
        await cleared(work, tx)
