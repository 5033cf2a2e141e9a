"""Opens the bot's database for commands that neither create nor migrate it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from sectionbot.bot.config.settings import load_settings
from sectionbot.errors import SectionbotError
from sectionbot.store.database import Database
from sectionbot.store.upgrading import MIGRATIONS

T = TypeVar("T")


class Schema(Enum):
    MISSING = auto()
    OLDER = auto()
    CURRENT = auto()
    NEWER = auto()


async def schema_of(database: Database) -> Schema:
    # Connecting would create the file.
    if database.is_sqlite and not database.file.exists():
        return Schema.MISSING
    async with database.read() as session:
        connection = await session.connection()
        revision = await connection.run_sync(lambda sync: MigrationContext.configure(sync).get_current_revision())
    scripts = ScriptDirectory(str(MIGRATIONS))
    if revision is None:
        return Schema.MISSING
    if revision == scripts.get_current_head():
        return Schema.CURRENT
    return Schema.OLDER if any(script.revision == revision for script in scripts.walk_revisions()) else Schema.NEWER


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
