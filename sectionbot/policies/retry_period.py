"""Says for how long one approver could start a retry at once."""

from dataclasses import dataclass
from datetime import datetime

from sectionbot.policies.gate import Facts, judge
from sectionbot.policies.timing import expires_at, next_hold_at


@dataclass(frozen=True)
class RetryPeriod:
    is_open: bool
    changes_at: datetime | None
    """The passing of time alone changes the answer no sooner than this."""


def retry_period(facts: Facts) -> RetryPeriod | None:
    """Returns None when a retry needs the whole policy."""
    verdict = judge(facts.with_votes(()))
    if facts.earlier is None or not verdict.one_is_enough or verdict.closure:
        return None
    timed = verdict.timed_hold.opens_at if verdict.timed_hold else next_hold_at(facts.policy, facts.now, facts.freezes)
    changes = filter(None, (timed, expires_at(facts.policy, facts.earlier.at)))
    return RetryPeriod(verdict.hold is None, min(changes, default=None))
