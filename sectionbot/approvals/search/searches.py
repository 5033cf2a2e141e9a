"""Runs one person's search for offers, as a command or a list's button asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sqlalchemy import true

from sectionbot.approvals.context import Context
from sectionbot.approvals.search import listing
from sectionbot.approvals.search.awaiting import awaiting
from sectionbot.approvals.search.finding import Found, find
from sectionbot.approvals.search.listing import Condition, Page, page_of
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.store.states import OPEN, UNDER_WAY, State
from sectionbot.store.tables import Offer

OPTIONS = 25
OTHER_STATES_SHOWN = 5


class Scope(Enum):
    WAITING = auto()
    OPEN = auto()
    UNDER_WAY = auto()
    FAILED = auto()
    CLOSED = auto()
    CURRENT = auto()
    """This covers every offer that has not been offered again."""
    ANY = auto()


_CONDITIONS: dict[Scope, Condition] = {
    Scope.WAITING: Offer.state == State.WAITING,
    Scope.OPEN: Offer.state.in_(OPEN),
    Scope.UNDER_WAY: Offer.state.in_(UNDER_WAY),
    Scope.CLOSED: listing.IS_CLOSED & ~Offer.has_successor,
    Scope.FAILED: ((Offer.state == State.FAILED) & ~Offer.has_successor) | listing.WAITING_FAILURE,
    Scope.CURRENT: ~Offer.has_successor,
    Scope.ANY: true(),
}


@dataclass(frozen=True)
class OfferSearch:
    context: Context
    viewer: Viewer
    scope: Scope
    words: Sequence[str]
    card_id: str | None = None
    """This limits the search to the offers of a summary card."""
    text: str = ""
    """Each of its words must be part of one of the offer's names."""

    async def find(self, *, asks_airflow: bool) -> Found:
        return await find(self.context, self.viewer, self.words, _CONDITIONS[self.scope], asks_airflow=asks_airflow)

    async def by_id(self, offer_id: str) -> Page:
        return await page_of(self.context, self.viewer, Offer.id == offer_id)

    async def matches(self, found: Found, page: int) -> Page:
        conditions = _CONDITIONS[self.scope], *await self._named(found)
        if self.card_id:
            order = listing.TROUBLE_THEN_OLDEST
        elif self.scope in (Scope.WAITING, Scope.OPEN):
            order = listing.matching_first(await awaiting(self.context, self.viewer))
        else:
            return await self._from_history(conditions, number=page)
        return await page_of(self.context, self.viewer, *conditions, order=order, number=page)

    async def count_awaiting(self, found: Found) -> int:
        """Counts the matches that this person can approve and has not."""
        mine = await awaiting(self.context, self.viewer)
        return await listing.count_of(self.context, self.viewer, *await self._named(found), mine)

    async def in_any_state(self, found: Found) -> Page | None:
        """Returns None when the search names nothing."""
        if not (named := await self._named(found)):
            return None
        current = *named, ~Offer.has_successor
        return await page_of(self.context, self.viewer, *current, size=OTHER_STATES_SHOWN, most=listing.MOST_COUNTED)

    async def options(self, typed: str) -> list[Offer]:
        found = await self.find(asks_airflow=False)
        if found.selection.problems:
            return []
        conditions = _CONDITIONS[self.scope], *await self._named(found), await self._containing(typed)
        order = listing.NEWEST_RUN if self._is_of_few else listing.LAST_CHANGED
        return await listing.newest(self.context, self.viewer, *conditions, order=order, most=OPTIONS)

    @property
    def _is_of_few(self) -> bool:
        """Whether the search stays among the open offers, or those of one card."""
        return bool(self.card_id) or self.scope in (Scope.WAITING, Scope.OPEN)

    async def _from_history(self, conditions: Sequence[Condition], number: int) -> Page:
        return await page_of(
            self.context,
            self.viewer,
            *conditions,
            order=listing.LAST_CHANGED,
            first=Offer.state.in_(UNDER_WAY),
            number=number,
            most=listing.MOST_COUNTED,
        )

    async def _containing(self, text: str) -> Condition:
        return listing.containing(text) if self._is_of_few else await listing.containing_in_history(self.context, text)

    async def _named(self, found: Found) -> list[Condition]:
        of_card = [Offer.card_id == self.card_id] if self.card_id else []
        return [
            *found.selection.conditions(self.viewer),
            *of_card,
            *([await self._containing(self.text)] if self.text else []),
        ]
