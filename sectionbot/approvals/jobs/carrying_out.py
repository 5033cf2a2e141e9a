"""Taking an intent from wherever it was left to its end."""

from contextlib import suppress

import structlog

from sectionbot.airflow_client.errors import AirflowError, AirflowUnreachable, Conflict, NotFound
from sectionbot.approvals.directory import SlackError
from sectionbot.approvals.jobs import mending
from sectionbot.approvals.jobs.late_clears import is_in_doubt, write_off
from sectionbot.approvals.jobs.release import is_unlocked, lock_again, release
from sectionbot.approvals.jobs.stopping import stop
from sectionbot.approvals.jobs.work import Overtaken, Work
from sectionbot.errors import SectionbotError
from sectionbot.sections.clearing import took_effect
from sectionbot.sections.manifest import ManifestError
from sectionbot.store.states import LIVE, Cause, Job, Stage, State

MOST_FAILED_WRITES = 3
_JOBS = {
    Job.RELEASE: release,
    Job.RETRY: mending.clear_again,
    Job.RERUN: mending.clear_again,
    Job.AGAIN: mending.offer_again,
    Job.STOP: stop,
    Job.LOCK: mending.lock_leftover,
}
log = structlog.get_logger()


async def carry_out(work: Work) -> None:
    """One try. Afterwards the intent is gone, or is due again."""
    with suppress(Overtaken):
        try:
            await (_JOBS[work.intent.job] if work.intent.stage is Stage.NEW else _resume)(work)
        except (AirflowError, SlackError, ManifestError) as error:
            log.warning("A job must wait", offer=work.offer.id, job=work.intent.job, error=str(error))
            await _after_fault(work, error)


async def _resume(work: Work) -> None:
    """A try was cut off after it began to write. Finish it if its clear landed; otherwise undo it and start over."""
    intent = work.intent
    # Asked first: a reading from before the end of the wait would prove nothing.
    may_still_land = await work.clear_may_still_land()
    instances = await work.airflow.task_instances(work.offer.dag_id, work.offer.run_id)
    # In a restored database the stage can be older than the clear. An empty clearing proves no unlock, though.
    provable = intent.stage is Stage.CLEARING or (bool(work.clearing.instances) and await is_unlocked(work))
    landed = provable and work.clearing.shows_in(instances)
    in_doubt = landed and is_in_doubt(intent, work.offer, await work.read_run())
    if may_still_land and (in_doubt or not landed):
        async with work.step() as tx:
            return await work.postpone(tx, Cause.CLEAR_UNANSWERED)
    if not landed and intent.job is Job.RELEASE and await lock_again(work):
        # Until the lock, anybody's clear would have run the section.
        landed = bool(work.clearing.instances) and await took_effect(work.airflow, work.clearing)
    async with work.step() as tx:
        intent = work.intent
        if landed:
            return await mending.finish(work, tx, in_doubt=in_doubt)
        if intent.clear_sent_at and intent.job is not Job.AGAIN:
            write_off(work.offer, work.clearing, instances)
        if intent.failures >= MOST_FAILED_WRITES:
            return await mending.abandon(work, tx, Cause.GAVE_UP, intent.last_failure)
        intent.stage, intent.clear_sent_at = Stage.NEW, None
        if intent.job is Job.RELEASE:
            await tx.move(work.offer, State.APPROVED, work.offer.cause, work.offer.cause_detail)
    return None


async def _after_fault(work: Work, error: SectionbotError) -> None:
    gone = isinstance(error, NotFound) and await _run_is_gone(work)
    async with work.step() as tx:
        if gone:
            state = work.offer.state
            await mending.abandon(work, tx, Cause.RUN_DELETED)
            if state in LIVE:
                await tx.close(work.offer, State.OUTDATED, Cause.RUN_DELETED)
        elif isinstance(error, SlackError):
            await work.postpone(tx, Cause.SLACK_SILENT)
        elif isinstance(error, Conflict):
            await work.postpone(tx, Cause.TASKS_ACTIVE)
        elif isinstance(error, AirflowUnreachable):
            await work.postpone(tx, Cause.AIRFLOW_UNREACHABLE)
        else:
            await work.postpone(tx, Cause.AIRFLOW_REFUSED, str(error))


async def _run_is_gone(work: Work) -> bool:
    try:
        await work.airflow.run(work.offer.dag_id, work.offer.run_id)
    except AirflowError as error:
        return isinstance(error, NotFound)
    return False
