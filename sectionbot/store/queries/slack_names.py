"""The ids that the config's channel names and group handles stand for."""

from collections.abc import Collection, Mapping

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.store.database import Database
from sectionbot.store.tables import SlackName


async def bound_ids(database: Database) -> dict[str, str]:
    async with database.query() as session:
        return await _all(session)


async def bind(database: Database, ids: Mapping[str, str]) -> dict[str, str]:
    """A name that another process has bound meanwhile keeps its id. Returns all bound names."""
    async with database.transaction() as session:
        stored = await _all(session)
        session.add_all(SlackName(name=name, slack_id=ids[name]) for name in ids.keys() - stored.keys())
    return {**ids, **stored}


async def unbind(database: Database, names: Collection[str]) -> None:
    async with database.transaction() as session:
        await session.execute(delete(SlackName).where(SlackName.name.in_(names)))


async def _all(session: AsyncSession) -> dict[str, str]:
    return dict((await session.execute(select(SlackName.name, SlackName.slack_id))).all())
