"""Asking the people whose turn it is."""

from sectionbot.approvals.judging.status import Status
from sectionbot.approvals.transaction import Transaction, stable_id
from sectionbot.policies.gate import Facts, Verdict
from sectionbot.store.states import Topic
from sectionbot.store.tables import Offer


async def ask_next_step(tx: Transaction, offer: Offer, facts: Facts, verdict: Verdict) -> None:
    """Slack notifies nobody of an edited card, so under `mention` a step that has just begun gets a reply."""
    step = next((each for each in verdict.quorum.steps if each.open), None)
    if not (facts.policy.mention and facts.policy.in_order and verdict.votes and step) or step.people:
        return
    key = tx.reply_key(offer, verdict.votes[-1].at)
    name = step.places.name or ""
    asked = Status(offer, facts.policy, verdict, facts).asked
    await tx.notify_once(stable_id(Topic.TURN, key, name), Topic.TURN, offer, asked, {"step": name})
