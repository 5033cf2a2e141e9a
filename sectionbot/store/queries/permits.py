"""Queries about the permits to clear failed sections in Airflow."""

from sqlalchemy import select

from sectionbot.store.database import Database
from sectionbot.store.tables import PermitRow


async def has_permits(database: Database) -> bool:
    async with database.query() as session:
        return await session.scalar(select(PermitRow.offer_id).limit(1)) is not None
