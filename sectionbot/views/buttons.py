"""Chooses the buttons of an offer, for its card and for lists."""

from sectionbot.approvals.decisions.actions import Action
from sectionbot.approvals.judging.status import Status
from sectionbot.store.states import OPEN, State
from sectionbot.views import ids
from sectionbot.views.blocks import Block, button

RUN = "Run section"
APPROVE = "Approve"
LABELS = {Action.REJECT: "Reject", Action.STOP: "Stop", Action.AGAIN: "Offer again", Action.REVIEW: "Review override"}


def offer_buttons(status: Status) -> list[Block]:
    offer, policy = status.offer, status.policy
    if policy is None:
        return []
    buttons = []
    if offer.state is State.WAITING:
        buttons.append(button(RUN if status.next_vote_releases else APPROVE, ids.APPROVE, offer.id, "primary"))
    if offer.state is State.FAILED and not offer.has_successor:
        buttons.append(button("Retry", ids.RETRY, offer.id, "primary"))
    for action, label in LABELS.items():
        if action.check(offer) is None:
            buttons.append(button(label, action, offer.id, "danger" if action is Action.STOP else None))
    if offer.state in OPEN and offer.votes:
        buttons.append(button("Withdraw", ids.WITHDRAW, offer.id))
    if offer.state in OPEN and policy.break_glass:
        buttons.append(button("Break glass", ids.BREAK_GLASS, offer.id))
    return buttons
