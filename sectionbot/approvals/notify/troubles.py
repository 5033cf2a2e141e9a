"""What the operators were told of is stored, so that the next leader neither repeats it nor forgets the recovery."""

from datetime import datetime

from sqlalchemy import select

from sectionbot.approvals.context import Context
from sectionbot.approvals.transaction import begin
from sectionbot.store.states import Topic
from sectionbot.store.tables import ToldTrouble


async def told_parts(context: Context) -> set[str]:
    async with context.database.query() as session:
        return set(await session.scalars(select(ToldTrouble.part)))


async def tell_trouble(context: Context, part: str, since: datetime, facts: dict[str, str]) -> None:
    async with begin(context) as tx:
        tx.session.add(ToldTrouble(part=part, since=since))
        await tx.tell_operators(Topic.TROUBLE, (part, since), **facts)


async def tell_recovery(context: Context, part: str) -> None:
    async with begin(context) as tx:
        told = await tx.session.get_one(ToldTrouble, part)
        await tx.session.delete(told)
        await tx.tell_operators(Topic.RECOVERY, (part, told.since), part=part)
