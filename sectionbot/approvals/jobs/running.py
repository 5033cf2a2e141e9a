"""Taking an intent from wherever it was left to its end."""

from contextlib import suppress

import structlog

from sectionbot.airflow_client.errors import AirflowError, AirflowUnreachable, Conflict, NotFound
from sectionbot.approvals.attempts.late_clears import Landing, write_off
from sectionbot.approvals.attempts.results import done, give_up
from sectionbot.approvals.attempts.work import Overtaken, Work
from sectionbot.approvals.closing import close
from sectionbot.approvals.directory import SlackError
from sectionbot.approvals.jobs.starting import start
from sectionbot.approvals.kinds.registry import kind_of
from sectionbot.approvals.lifecycle import Change
from sectionbot.errors import SectionbotError
from sectionbot.sections.record_fields import ManifestError
from sectionbot.store.states import LIVE, STARTS, Cause, Job, Stage

MOST_FAILED_WRITES = 3
log = structlog.get_logger()


async def carry_out(work: Work) -> None:
    """Makes one try. Afterwards the intent is gone, or is due again."""
    with suppress(Overtaken):
        try:
            if work.intent.stage is not Stage.NEW:
                await _resume(work)
            elif work.intent.job in STARTS and work.context.broken_file_of(work.offer.dag_id):
                # The gate needs a policy, so neither a start nor a rerun can ask it until the file is mended.
                async with work.step() as tx:
                    await work.postpone(tx, Cause.POLICY_BROKEN)
            elif _needs_votes(work):
                await start(work)
            else:
                await kind_of(work.offer).follow_up(work)
        except (AirflowError, SlackError, ManifestError) as error:
            log.warning("A job must wait", offer=work.offer.id, job=work.intent.job, error=str(error))
            await _after_fault(work, error)


def _needs_votes(work: Work) -> bool:
    return work.intent.job in STARTS and not work.is_automatic


async def _resume(work: Work) -> None:
    """A try was cut off after it began to write. It is finished if its clear landed, and otherwise starts over."""
    found, instances = await kind_of(work.offer).check_landing(work)
    async with work.step() as tx:
        offer, intent = work.offer, work.intent
        if found is Landing.UNDECIDED:
            return await work.postpone(tx, Cause.CLEAR_UNANSWERED)
        if found is not Landing.NOT_LANDED:
            await done(work, tx, in_doubt=found is Landing.IN_DOUBT)
            return await kind_of(offer).resumed(tx, offer)
        work.give_way_to_a_stop()
        if intent.clear_sent_at and intent.job is not Job.AGAIN:
            write_off(offer, work.clearing, instances)
        if intent.failures >= MOST_FAILED_WRITES:
            return await give_up(work, tx, Cause.GAVE_UP, intent.last_failure)
        intent.stage, intent.clear_sent_at = Stage.NEW, None
        if _needs_votes(work):
            await tx.apply(offer, Change.START_OVER, offer.cause, offer.cause_detail)
    return None


async def _after_fault(work: Work, error: SectionbotError) -> None:
    gone = isinstance(error, NotFound) and await _run_is_gone(work)
    async with work.step() as tx:
        if gone and work.offer.state in LIVE:
            await work.tell_not_done(tx, Cause.RUN_DELETED)
            await close(tx, work.offer, Change.OUTDATE, Cause.RUN_DELETED)
        elif gone:
            await give_up(work, tx, Cause.RUN_DELETED)
        elif isinstance(error, SlackError):
            await work.postpone(tx, Cause.SLACK_SILENT)
        elif isinstance(error, Conflict):
            await work.postpone(tx, Cause.TASKS_ACTIVE)
        elif isinstance(error, AirflowUnreachable):
            await work.postpone(tx, Cause.AIRFLOW_UNREACHABLE)
        else:
            await work.postpone(tx, Cause.AIRFLOW_REFUSED, str(error))


async def _run_is_gone(work: Work) -> bool:
    with suppress(AirflowError):
        return not await work.airflow.has_run(work.offer.dag_id, work.offer.run_id)
    return False
