"""Checks a time that an approver chooses for the start."""

from datetime import datetime

from sectionbot.policies.gate import Facts
from sectionbot.policies.refusals import Refusal, TimePassed, TimeTooLate
from sectionbot.policies.roles import approver_in
from sectionbot.policies.timing import expires_at, hold


def check_chosen_time(facts: Facts, not_before: datetime | None, voter_id: str, role: str = "") -> Refusal | None:
    """Refuses a new time at which the approval could start nothing. `role` is the key of the voter's role."""
    if not_before is None or not_before == facts.not_before:
        return None
    if not_before <= facts.now:
        return TimePassed()
    held, zone = hold(facts.policy, not_before, facts.freezes), facts.policy.zone.key
    start = held.opens_at if held else not_before
    if (expiry := expires_at(facts.policy, facts.proposed_at)) and expiry <= start:
        return TimeTooLate("offer", expiry, zone, is_held=not_before < expiry)
    for each in facts.delegations:
        if (each.delegate_id, each.approver.id) == (voter_id, approver_in(role)) and each.until <= start:
            return TimeTooLate("delegation", each.until, zone, is_held=not_before < each.until)
    return None
