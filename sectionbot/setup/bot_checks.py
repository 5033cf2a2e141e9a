"""`sectionbot doctor` logs in by itself, so only the bot's own records can show how the bot fares."""

from sqlalchemy import select

from sectionbot.setup.checks import Check, failure
from sectionbot.setup.database import read_if_current
from sectionbot.store.database import Database
from sectionbot.store.states import Topic
from sectionbot.store.tables import Notice, ToldTrouble

FIX = (
    "If that part passes here, the bot has another secret or network than this shell. It takes up a changed _FILE "
    "secret by itself, and needs a restart for any other. A bot that is stopped clears this once it runs again."
)


async def check_bot(url: str) -> list[Check]:
    return await read_if_current(url, _troubles) or []


async def _troubles(database: Database) -> list[Check]:
    async with database.read() as session:
        troubles = list(await session.scalars(select(ToldTrouble).order_by(ToldTrouble.since)))
        if not troubles:
            return []
        told = select(Notice.facts).where(Notice.topic == Topic.TROUBLE, Notice.created_at >= troubles[0].since)
        errors = {facts["part"]: facts["error"] for facts in await session.scalars(told.order_by(Notice.created_at))}
    return [_failure(each, errors.get(each.part, "")) for each in troubles]


def _failure(trouble: ToldTrouble, error: str) -> Check:
    return failure(
        f"The bot has had trouble with {trouble.part} since {trouble.since:%Y-%m-%d %H:%M} UTC. {error}", FIX
    )
