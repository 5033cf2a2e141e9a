"""Lists the offers that a person may see. The database counts and sorts them, and only one page is loaded."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, case, func, literal, or_, select, true

from sectionbot.approvals.context import Context
from sectionbot.approvals.judging.status import Status, statuses_of
from sectionbot.approvals.kinds.registry import KINDS
from sectionbot.approvals.search.awaiting import awaiting
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.store.chunks import OFFERS_A_QUERY, chunks
from sectionbot.store.queries.names import may_hold
from sectionbot.store.queries.offers import has_pending_vote
from sectionbot.store.states import LIVE, OPEN, UNDER_WAY, State
from sectionbot.store.tables import Offer, Proposal, Vote

Condition = ColumnElement[bool]
Order = Sequence[Any]

PAGE = 10
MOST_COUNTED = 1000
ON_HOME = 5
RECENTLY = timedelta(days=7)
MOST_SEARCH_WORDS = 8
NAME_COLUMNS = (Offer.dag_id, Offer.task_id, Offer.subject, Offer.label, Offer.run_id, Offer.airflow)
NEWEST_RUN = (Offer.run_after.desc(), Offer.map_index)
UNREVIEWED = Offer.override_by.is_not(None) & Offer.reviewed_by.is_(None)
WAITING_FAILURE = Offer.kind.in_([name for name, kind in KINDS.items() if kind.stands_for_a_failure]) & (
    Offer.state == State.WAITING
)
NEEDS_ATTENTION = (Offer.state.in_((State.FAILED, State.NOT_RUN)) & ~Offer.has_successor) | UNREVIEWED | WAITING_FAILURE
TROUBLE_THEN_OLDEST: Order = (NEEDS_ATTENTION.desc(), Offer.state.in_(LIVE).desc(), Offer.run_after, Offer.map_index)
LAST_CHANGED: Order = (Offer.changed_at.desc(),)
# Asking for the closed states by name would make SQLite read them all through the index of states.
IS_CLOSED = Offer.state.not_in(LIVE)


@dataclass(frozen=True)
class Page:
    rows: list[Status]
    total: int
    number: int
    size: int
    has_more: bool = False
    """There are more offers than `total`, which were not counted."""

    @property
    def pages(self) -> int:
        return -(-self.total // self.size)


@dataclass(frozen=True)
class Overview:
    """Home shows these lists."""

    mine: Page
    approved: Page
    """The person has approved these, and they have not started."""
    running: Page
    decided: Page
    others_waiting: int

    @property
    def revisions(self) -> dict[str, int]:
        """Maps each offer that is shown and has not ended to its revision."""
        rows = (*self.mine.rows, *self.approved.rows, *self.running.rows)
        return {status.offer.id: status.offer.revision for status in rows}


async def page_of(
    context: Context,
    viewer: Viewer,
    *conditions: Condition,
    order: Order = NEWEST_RUN,
    first: Condition | None = None,
    number: int = 0,
    size: int = PAGE,
    most: int | None = None,
) -> Page:
    """The offers that match `first` come before the others. A list that reaches into history counts only `most`."""
    parts = [conditions] if first is None else [(*conditions, first), (*conditions, ~first)]
    offers = await _slice(context, viewer, parts, order, number * size, size)
    if not offers and number:
        # The list has shrunk since its button was drawn.
        return await page_of(context, viewer, *conditions, order=order, first=first, size=size, most=most)
    if not (seen := list(filter(viewer.sees, offers))):
        return Page([], 0, 0, size)
    total = number * size + len(offers)
    if len(offers) == size:
        total = await count_of(context, viewer, *conditions, most=most and most + 1)
    has_more = most is not None and total > most
    total = (most if most and has_more else total) - (len(offers) - len(seen))
    async with context.database.read() as session:
        return Page(await statuses_of(context, session, seen, viewer.person), total, number, size, has_more)


async def newest(
    context: Context, viewer: Viewer, *conditions: Condition, order: Order = LAST_CHANGED, most: int
) -> list[Offer]:
    """Returns the newest offers without counting them all, so it is quick enough to call as a person types."""
    return list(filter(viewer.sees, await _slice(context, viewer, [conditions], order, 0, most)))


async def count_of(context: Context, viewer: Viewer, *conditions: Condition, most: int | None = None) -> int:
    offers = select(literal(1)).select_from(Offer).where(viewer.scope, *conditions).limit(most)
    async with context.database.query() as session:
        return await session.scalar(select(func.count()).select_from(offers.subquery())) or 0


def matching_first(condition: Condition) -> Order:
    return [case((condition, 0), else_=1), *NEWEST_RUN]


async def overview(context: Context, viewer: Viewer, search: str) -> Overview:
    found, latest = containing(search), LAST_CHANGED
    mine = await page_of(context, viewer, found, await awaiting(context, viewer), size=ON_HOME)
    own_vote = Vote.person_id == viewer.person.id
    approved = await page_of(context, viewer, found, Offer.state.in_(OPEN), has_pending_vote(own_vote), size=ON_HOME)
    own_first = [Offer.proposals.any(Proposal.votes.any(own_vote)).desc(), *latest]
    recent = IS_CLOSED & (Offer.changed_at > datetime.now(UTC) - RECENTLY)
    return Overview(
        mine,
        approved,
        await page_of(context, viewer, found, Offer.state.in_(UNDER_WAY), order=own_first, size=ON_HOME),
        await page_of(context, viewer, found, recent, order=[NEEDS_ATTENTION.desc(), *latest], size=ON_HOME),
        max(0, await count_of(context, viewer, found, Offer.state.in_(OPEN)) - mine.total - approved.total),
    )


async def revisions_of(context: Context, offer_ids: Collection[str]) -> dict[str, int]:
    revisions: dict[str, int] = {}
    async with context.database.read() as session:
        for some in chunks(list(offer_ids), OFFERS_A_QUERY):
            rows = await session.execute(select(Offer.id, Offer.revision).where(Offer.id.in_(some)))
            revisions.update((offer_id, revision) for offer_id, revision in rows)
    return revisions


def containing(search: str) -> Condition:
    """Matches an offer if each word is a part of one of its names."""
    patterns = [f"%{like_pattern(word)}%" for word in search.split()[:MOST_SEARCH_WORDS]]
    return and_(true(), *(or_(*(column.ilike(each, "\\") for column in NAME_COLUMNS)) for each in patterns))


async def containing_in_history(context: Context, search: str) -> Condition:
    """Matches the same offers as `containing`, and finds a rare name without reading them all."""
    patterns = map(like_pattern, search.split()[:MOST_SEARCH_WORDS])
    return await may_hold(context.database, patterns) & containing(search)


def like_pattern(word: str) -> str:
    """SQLite folds the case of ASCII letters only, so any other letter that has a case stands for any character."""
    literal = re.sub(r"[\\%_]", r"\\\g<0>", word)
    return "".join("_" if not each.isascii() and each.lower() != each.upper() else each for each in literal)


async def _slice(
    context: Context, viewer: Viewer, parts: Sequence[Sequence[Condition]], order: Order, start: int, size: int
) -> list[Offer]:
    """Each part is sorted by itself, so that an index can give its order."""
    ids: list[str] = []
    async with context.database.read() as session:
        for conditions in parts:
            if wanted := start + size - len(ids):
                query = select(Offer.id).where(viewer.scope, *conditions).order_by(*order, Offer.id)
                ids += await session.scalars(query.limit(wanted))
        ids = ids[start:]
        found = (await session.scalars(select(Offer).where(Offer.id.in_(ids)))).unique() if ids else ()
        return sorted(found, key=lambda offer: ids.index(offer.id))
