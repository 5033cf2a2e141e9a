"""What any one approver can do by giving a reason: reject, stop, offer again, and review an override."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions.access import Access, Rule, authorize, is_approver, unless_in
from sectionbot.approvals.directory import FRESH, RECENT, SlackError
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.refusals import AlreadyOfferedAgain, NothingToReview, Obstructed
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.audit.entry import Event
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.refusals import ReasonRequired, Refusal
from sectionbot.policies.rules import may_review
from sectionbot.store.states import CLOSED, OPEN, UNDER_WAY, Cause, Job, State
from sectionbot.store.tables import Offer

LAST_KNOWN = timedelta(days=1)


class Action(StrEnum):
    REJECT = "reject"
    STOP = "stop"
    AGAIN = "again"
    REVIEW = "review"

    @property
    def needs_reason(self) -> bool:
        return self is not Action.STOP

    def check(self, offer: Offer) -> Refusal | None:
        """Whether the offer's state allows it, whoever asks."""
        return _KINDS[self].check(offer)


async def prepare(context: Context, action: Action, offer_id: str, user_id: str) -> Access | Refusal:
    access = await _authorize(context, action, offer_id, user_id, RECENT)
    return access if isinstance(access, Refusal) else action.check(access.offer) or access


async def perform(context: Context, action: Action, offer_id: str, user_id: str, reason: str | None) -> Offer | Refusal:
    if isinstance(access := await _authorize(context, action, offer_id, user_id, FRESH), Refusal):
        return access
    reason = (reason or "").strip() or None
    if action.needs_reason and not reason:
        return ReasonRequired()
    async with begin(context) as tx:
        offer = await tx.offer(offer_id)
        return action.check(offer) or await _KINDS[action].apply(tx, offer, access.person, reason) or offer


async def _authorize(context: Context, action: Action, offer_id: str, user_id: str, age: timedelta) -> Access | Refusal:
    try:
        return await authorize(context, offer_id, user_id, age, _KINDS[action].rule)
    except SlackError:
        # Stopping is the safe direction, so a rate limit must not stand in its way.
        if action is not Action.STOP:
            raise
        return await authorize(context, offer_id, user_id, LAST_KNOWN)


async def _reject(tx: Transaction, offer: Offer, person: Person, reason: str | None) -> None:
    await announce(tx, offer, even_if_quiet=True)
    await tx.close(offer, State.REJECTED, person=person, reason=reason)


async def _stop(tx: Transaction, offer: Offer, person: Person, reason: str | None) -> None:
    if offer.stop_by is None:
        offer.stop_by = person
        await tx.touch(offer)
        tx.intend(offer, Job.STOP, person, reason)
        await tx.record(Event.STOP, offer, person, reason=reason)


def _check_again(offer: Offer) -> Refusal | None:
    if offer.has_successor:
        return AlreadyOfferedAgain()
    if offer.cause is Cause.RUN_DELETED:
        return Obstructed(Cause.RUN_DELETED, None)
    return unless_in(offer, CLOSED)


async def _again(tx: Transaction, offer: Offer, person: Person, reason: str | None) -> Refusal | None:
    if any(intent.job is Job.AGAIN for intent in await tx.intents(offer)):
        return AlreadyOfferedAgain()
    offer.again_by = person
    tx.intend(offer, Job.AGAIN, person, reason)
    await tx.touch(offer)
    await tx.record(Event.OFFER_AGAIN, offer, person, reason=reason)
    return None


def _check_review(offer: Offer) -> Refusal | None:
    return None if offer.override_by and not offer.reviewed_by else NothingToReview()


def _may_review(offer: Offer, policy: Policy, person: Person) -> Refusal | None:
    overrider = offer.override_by
    return may_review(policy, person, (overrider.email or overrider.id) if overrider else None)


async def _review(tx: Transaction, offer: Offer, person: Person, reason: str | None) -> Refusal | None:
    if offer.override_by and offer.override_by.id == person.id:
        return NothingToReview()
    offer.reviewed_by = person
    await tx.touch(offer)
    await tx.record(Event.REVIEW, offer, person, reason=reason)
    return None


@dataclass(frozen=True)
class _Kind:
    check: Callable[[Offer], Refusal | None]
    apply: Callable[[Transaction, Offer, Person, str | None], Awaitable[Refusal | None]]
    rule: Rule = is_approver


_KINDS = {
    Action.REJECT: _Kind(lambda offer: unless_in(offer, OPEN), _reject),
    Action.STOP: _Kind(lambda offer: unless_in(offer, UNDER_WAY), _stop),
    Action.AGAIN: _Kind(_check_again, _again),
    Action.REVIEW: _Kind(_check_review, _review, _may_review),
}
