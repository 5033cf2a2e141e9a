"""The `Kind` of sections."""

from sectionbot.approvals.attempts.work import Work
from sectionbot.approvals.kinds.interface import Kind
from sectionbot.approvals.kinds.section.offering_again import offer_again, plan_again
from sectionbot.approvals.kinds.section.refreshing import find, refresh
from sectionbot.approvals.kinds.section.releasing import check_landing, lock_leftover, start
from sectionbot.approvals.kinds.section.rerunning import rerun
from sectionbot.approvals.kinds.section.retrying import plan_retry
from sectionbot.approvals.kinds.section.stopping import fail_run, failure_tasks, stop
from sectionbot.approvals.kinds.section.tracing import trace
from sectionbot.store.states import Job
from sectionbot.store.tables import Offer

_FOLLOW_UPS = {
    Job.RERUN: rerun,
    Job.AGAIN: offer_again,
    Job.STOP: stop,
    Job.FAIL_RUN: fail_run,
    Job.LOCK: lock_leftover,
}


class SectionKind(Kind):
    """It needs no watcher of its own, because the loops of `bot.watching` read the runs for it."""

    find = staticmethod(find)
    trace = staticmethod(trace)
    refresh = staticmethod(refresh)
    start = staticmethod(start)
    check_landing = staticmethod(check_landing)
    plan_retry = staticmethod(plan_retry)
    plan_again = staticmethod(plan_again)
    failure_tasks = staticmethod(failure_tasks)

    def allows(self, offer: Offer, job: Job) -> bool:
        has_nothing_to_retry = offer.progress is not None and offer.progress.is_held_up_from_outside
        return not (job is Job.RETRY and has_nothing_to_retry)

    async def follow_up(self, work: Work) -> None:
        await _FOLLOW_UPS[work.intent.job](work)
