"""This module is the `Kind` of sections."""

from sectionbot.approvals.attempts.work import Work
from sectionbot.approvals.kinds.section.offering_again import offer_again, plan_again
from sectionbot.approvals.kinds.section.refreshing import find, refresh
from sectionbot.approvals.kinds.section.releasing import check_landing, lock_leftover, start
from sectionbot.approvals.kinds.section.rerunning import rerun
from sectionbot.approvals.kinds.section.retrying import plan_retry
from sectionbot.approvals.kinds.section.stopping import fail_run, failure_tasks, stop
from sectionbot.store.states import Job

__all__ = ["check_landing", "failure_tasks", "find", "follow_up", "plan_again", "plan_retry", "refresh", "start"]

_FOLLOW_UPS = {
    Job.RERUN: rerun,
    Job.AGAIN: offer_again,
    Job.STOP: stop,
    Job.FAIL_RUN: fail_run,
    Job.LOCK: lock_leftover,
}


async def follow_up(work: Work) -> None:
    await _FOLLOW_UPS[work.intent.job](work)
