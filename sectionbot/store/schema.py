"""Tells whether a database has the tables of this version. It does without Alembic, which takes 7 MB to load."""

from enum import Enum, auto
from pathlib import Path

from sqlalchemy import column, inspect, select, table

from sectionbot.store.database import Database

MIGRATIONS = Path(__file__).with_name("migrations")
_VERSION = table("alembic_version", column("version_num"))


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
        has_version = await (await session.connection()).run_sync(lambda sync: inspect(sync).has_table(_VERSION.name))
        revision = await session.scalar(select(_VERSION)) if has_version else None
    if revision is None:
        return Schema.MISSING
    # Each migration's file name begins with its revision.
    *older, current = sorted(file.name.partition("_")[0] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
    if revision == current:
        return Schema.CURRENT
    return Schema.OLDER if revision in older else Schema.NEWER
