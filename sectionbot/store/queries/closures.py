"""Finds the closed offers whose markers do not say so yet."""

from collections.abc import Collection

from sqlalchemy import false, select, update

from sectionbot.sections.closures import CLOSING_STATES
from sectionbot.store.database import Database
from sectionbot.store.states import State
from sectionbot.store.tables import Offer

LACKS_CLOSURE = (Offer.closure_written == false()) & Offer.state.in_([State(each) for each in CLOSING_STATES])


async def next_closure(database: Database, airflow: str, except_dags: Collection[str]) -> Offer | None:
    """The latest goes first, so that a backlog does not delay it."""
    query = (
        select(Offer.id)
        .where(LACKS_CLOSURE, Offer.airflow == airflow, Offer.dag_id.not_in(except_dags))
        .order_by(Offer.changed_at.desc())
        .limit(1)
    )
    async with database.query() as session:
        if (offer_id := await session.scalar(query)) is None:
            return None
    async with database.read() as session:
        return await session.get_one(Offer, offer_id)


async def mark_closure_written(database: Database, offer: Offer) -> None:
    async with database.transaction() as session:
        await session.execute(update(Offer).where(Offer.id == offer.id).values(closure_written=True))
