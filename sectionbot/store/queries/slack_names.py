"""The ids that the config's channel names and group handles stand for."""

from collections.abc import Collection, Mapping

from sqlalchemy import delete, select

from sectionbot.store.database import Database
from sectionbot.store.tables import SlackName

_ALL = select(SlackName.name, SlackName.slack_id)


async def bound_ids(database: Database) -> dict[str, str]:
    return {row.name: row.slack_id for row in await database.rows(_ALL)}


async def bind(database: Database, ids: Mapping[str, str]) -> dict[str, str]:
    """A name that another process has bound meanwhile keeps its id. Returns all bound names."""
    async with database.transaction() as session:
        stored = dict((await session.execute(_ALL)).all())
        session.add_all(SlackName(name=name, slack_id=ids[name]) for name in ids.keys() - stored.keys())
    return {**ids, **stored}


async def unbind(database: Database, names: Collection[str]) -> None:
    async with database.transaction() as session:
        await session.execute(delete(SlackName).where(SlackName.name.in_(names)))
