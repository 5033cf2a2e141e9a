"""The cards and notices that Slack has yet to get, and what is known of those that it has."""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, case, false, select, update
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import aliased

from sectionbot.store.claim import Claim
from sectionbot.store.database import Database
from sectionbot.store.queries.offers import found_first
from sectionbot.store.states import OPEN, Topic
from sectionbot.store.tables import Card, Notice, Offer

LACKS_LINK = (Offer.links_to_card == false()) & Offer.card_id.is_not(None)


async def coming_offers(database: Database) -> dict[str, str | None]:
    """Returns the policy's name for each offer whose card is not due yet."""
    query = select(Offer.id, Offer.policy).where(Offer.announced_at.is_(None), Offer.quiet.is_(False))
    async with database.query() as session:
        return dict((await session.execute(query)).all())


async def card_to_post(database: Database, busy_channels: Collection[str]) -> Card | None:
    return await _due_card(database, Card.ts.is_(None), Card.channel.not_in(busy_channels))


async def card_to_edit(database: Database, *, only_urgent: bool) -> Card | None:
    return await _due_card(database, Card.ts.is_not(None), *([Card.urgent.is_(True)] if only_urgent else []))


async def thread_for(database: Database, card: Card) -> str | None:
    """Finds the thread of the card's parent, if that is posted in the same channel."""
    async with database.query() as session:
        return await session.scalar(select(Card.ts).where(Card.id == card.parent_id, Card.channel == card.channel))


async def open_card_after(database: Database, card_id: str) -> Card | None:
    """Finds the next card by id that is posted, is up to date and has an open offer."""
    waiting = found_first(select(Offer.card_id).where(Offer.state.in_(OPEN)))
    query = select(Card).join(waiting, waiting.c.card_id == Card.id).order_by(waiting.c.card_id)
    query = query.where(Card.ts.is_not(None), Card.due_at.is_(None), waiting.c.card_id > card_id)
    async with database.query() as session:
        return await session.scalar(query.limit(1))


async def notice_to_post(database: Database, busy_channels: Collection[str]) -> tuple[Notice, str, Card | None] | None:
    """Returns the notice, its channel, and the card of its offer."""
    channel = case((Notice.channel.is_(None), Card.channel), else_=Notice.channel)
    query = (
        select(Notice, channel, Card)
        .outerjoin(Offer, Offer.id == Notice.offer_id)
        .outerjoin(Card, Card.id == Offer.card_id)
        .where(Notice.is_due(datetime.now(UTC)), Notice.channel.is_not(None) | Card.ts.is_not(None))
        .where(channel.not_in(busy_channels))
        .order_by(Notice.created_at)
        .limit(1)
    )
    async with database.query() as session:
        if (found := (await session.execute(query)).first()) is None:
            return None
    notice, where, card = found
    return notice, where, card


async def make_due(database: Database, card: Card) -> None:
    async with database.transaction() as session:
        idle = update(Card).where(Card.id == card.id, Card.due_at.is_(None))
        await session.execute(idle.values(due_at=datetime.now(UTC)))


async def redraw_links_to(database: Database, card: Card) -> None:
    """Makes the messages due that link to a card which has just been posted."""
    own = aliased(Offer)
    query = select(own.id).where(own.card_id == card.id)
    linked = query.where(own.offered_again | own.successor_id.is_not(None) | own.override_by.is_not(None))
    async with database.query() as session:
        if not (ids := list(await session.scalars(linked))):
            return
    successors = query.with_only_columns(own.successor_id)
    others = select(Offer.card_id).where(Offer.successor_id.in_(ids) | Offer.id.in_(successors))
    async with database.transaction() as session:
        due = update(Card).values(due_at=datetime.now(UTC), revision=Card.revision + 1)
        await session.execute(due.where(Card.id.in_(others), Card.id != card.id))
        for offer_id in ids:
            await redraw_announcement(session, offer_id)


async def redraw_announcement(session: AsyncSession, offer_id: str) -> None:
    """Makes the announcement of the offer's latest override due to be edited."""
    query = select(Notice).where(Notice.offer_id == offer_id, Notice.topic == Topic.OVERRIDE)
    if notice := await session.scalar(query.order_by(Notice.created_at.desc()).limit(1)):
        notice.due_at = datetime.now(UTC)


async def mark_shown(database: Database, card: Card, digest: str) -> None:
    # A card that changed meanwhile goes to the back of the queue, or a busy one would starve the rest.
    row = update(Card).where(Card.id == card.id)
    async with database.transaction() as session:
        await session.execute(row.values(digest=digest, due_at=datetime.now(UTC), not_before=None, fault=None))
        await session.execute(row.where(Card.revision == card.revision).values(due_at=None))


async def update_post(database: Database, claim: Claim, post: Card | Notice, **values: object) -> None:
    """Changes both the row and `post`."""
    async with database.transaction() as session:
        await claim.confirm(session)
        await session.execute(update(type(post)).where(type(post).id == post.id).values(values))
    for name, value in values.items():
        setattr(post, name, value)


async def forget_message(database: Database, claim: Claim, card: Card) -> None:
    """Makes the card due to be posted again."""
    async with database.transaction() as session:
        await claim.confirm(session)
        gone = update(Card).where(Card.id == card.id, Card.ts == card.ts)
        await session.execute(gone.values(ts=None, posting_since=None, digest=None, due_at=datetime.now(UTC)))
        await session.execute(update(Offer).where(Offer.card_id == card.id).values(links_to_card=False))


async def offer_to_link(database: Database, airflow: str) -> tuple[Offer, Card] | None:
    """Finds the newest offer whose marker lacks the address of its card."""
    query = (
        select(Offer.id)
        .join(Card, Card.id == Offer.card_id)
        .where(LACKS_LINK, Offer.airflow == airflow, Card.ts.is_not(None), Card.due_at.is_(None))
        .order_by(Offer.offered_at.desc())
        .limit(1)
    )
    async with database.query() as session:
        if (found := (await session.execute(query)).first()) is None:
            return None
    async with database.read() as session:
        offer = await session.get_one(Offer, found.id)
        return offer, await session.get_one(Card, offer.card_id)


async def mark_linked(database: Database, offer: Offer) -> None:
    async with database.transaction() as session:
        await session.execute(update(Offer).where(Offer.id == offer.id).values(links_to_card=True))


async def _due_card(database: Database, *conditions: ColumnElement[bool]) -> Card | None:
    due = select(Card).where(Card.is_due(datetime.now(UTC)), *conditions)
    async with database.query() as session:
        return await session.scalar(due.order_by(Card.urgent.desc(), Card.due_at).limit(1))
