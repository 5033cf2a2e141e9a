"""Opens the bot's database for commands that neither create nor migrate it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from sectionbot.bot.config.settings import load_settings
from sectionbot.errors import SectionbotError
from sectionbot.store.database import Database
from sectionbot.store.schema import Schema, schema_of

T = TypeVar("T")


async def read_if_current(url: str, read: Callable[[Database], Awaitable[T]]) -> T | None:
    """Returns None for a database that cannot be used, because `doctor` reports that in a check of its own."""
    with suppress(SectionbotError):
        async with aclosing(Database(url)) as database:
            if await schema_of(database) is Schema.CURRENT:
                return await read(database)
    return None


@asynccontextmanager
async def existing_database(config: Path, *, any_version: bool = False) -> AsyncIterator[Database]:
    """Opens the database, and needs no other secret than its password."""
    async with aclosing(Database(load_settings(config, offline=True).database)) as database:
        match await schema_of(database):
            case Schema.MISSING:
                raise SectionbotError(
                    f"There is no database at {database.name}. Is {config} the bot's config, and has it started?"
                )
            case Schema.OLDER if not any_version:
                raise SectionbotError("The database is from an older sectionbot. `sectionbot serve` upgrades it.")
            case Schema.NEWER if not any_version:
                raise SectionbotError("The database was written by a newer sectionbot; upgrade this one.")
        yield database
