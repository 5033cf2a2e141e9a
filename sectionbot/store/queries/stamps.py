"""The stamp that ends the owner of each release and the first block id of each message."""

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.store.tables import Stamp


async def own_stamp(session: AsyncSession) -> str:
    return (await session.execute(select(Stamp.text))).scalar_one()


def stamp_on(name: str) -> str:
    return "".join(name.partition("@")[1:])
