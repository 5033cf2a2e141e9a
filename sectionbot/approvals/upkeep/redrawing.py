"""Drawing cards again when time alone has changed what they should say."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select, update

from sectionbot.approvals.context import Context
from sectionbot.approvals.transaction import begin
from sectionbot.policies.timing import Hold, hold
from sectionbot.store.chunks import chunks
from sectionbot.store.queries.offers import offers_where
from sectionbot.store.states import OPEN, State
from sectionbot.store.tables import Card, IncidentFreeze, Offer

POLICIES_AT_ONCE = 50


class HoldWatch:
    """A card's button and its line about windows and freezes change when those open or close."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._last: dict[str, tuple[Hold | None, set[tuple[int, tuple[str, ...]]]]] = {}

    async def step(self, now: datetime, freezes: Sequence[IncidentFreeze]) -> None:
        frozen = {(each.id, each.dags) for each in freezes}
        held = {policy.name: (hold(policy, now), frozen) for policy in self._context.config().policy}
        for names in chunks([name for name in held if self._last.get(name) != held[name]], POLICIES_AT_ONCE):
            await self._redraw_and_wake(names)
        self._last = held

    async def _redraw_and_wake(self, policies: Sequence[str]) -> None:
        cards = Card.id.in_(select(Offer.card_id).where(Offer.state.in_(OPEN), Offer.policy.in_(policies)))
        still_urgent = Card.urgent & Card.due_at.is_not(None)
        async with begin(self._context) as tx:
            due = update(Card).where(cards).values(revision=Card.revision + 1, urgent=still_urgent, due_at=tx.now)
            await tx.session.execute(due)
            await tx.wake(Offer.policy.in_(policies))


async def redraw_running(context: Context) -> None:
    """A running card shows how long it has run."""
    async with begin(context) as tx:
        for offer in await offers_where(tx.session, Offer.state == State.RUNNING):
            await tx.touch(offer, urgent=False)
