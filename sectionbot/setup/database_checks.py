"""`sectionbot doctor` runs these checks on the database."""

import os
from contextlib import aclosing
from pathlib import Path

from sqlalchemy import func, select

from sectionbot.errors import SectionbotError
from sectionbot.setup.checks import Check, failure, passed
from sectionbot.store.database import Database
from sectionbot.store.schema import Schema, schema_of


async def check_database(url: str) -> Check:
    try:
        async with aclosing(Database(url)) as database:
            return await _check(database)
    except SectionbotError as error:
        return failure(str(error), "Check `database` or SECTIONBOT_DATABASE, and that this host can reach it.")


async def _check(database: Database) -> Check:
    place, file = database.name, database.file
    # SQLite keeps its journal and the bot its lock beside the file.
    if database.is_sqlite and not (_is_writable(file.parent) and (_is_writable(file) or not file.exists())):
        return failure(f"{place} cannot be written.", "Create its folder, and let the bot's user write to both.")
    schema = await schema_of(database)
    if schema is Schema.CURRENT:
        return passed(f"{place} is up to date.")
    if schema is Schema.NEWER:
        return failure(f"{place} was written by a newer sectionbot.", "Upgrade this sectionbot.")
    if not database.is_sqlite and not await _may_create_tables(database):
        return failure(f"The bot may not create tables in {place}.", "Make its user the owner of that database.")
    return passed(f"{place} will be {'created' if schema is Schema.MISSING else 'upgraded'} when the bot starts.")


async def _may_create_tables(database: Database) -> bool:
    async with database.read() as session:
        return bool(await session.scalar(select(func.has_schema_privilege(func.current_schema(), "CREATE"))))


def _is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK)
