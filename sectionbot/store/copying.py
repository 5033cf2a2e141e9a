"""Copies every table into another database. The tables are read from the schema, so a new one needs no code here."""

import warnings

from sqlalchemy import Connection, MetaData, Table, bindparam, delete, func, inspect, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from sectionbot.errors import SectionbotError
from sectionbot.store.queries.names import SEARCH_TABLE
from sectionbot.store.tables import Lease
from sectionbot.store.upgrading import upgrade
from sectionbot.text import listed

ROWS_AT_ONCE = 1000
# The migrations fill in the version, and a lease belongs to a process.
_LEFT_OUT = ("alembic_version", Lease.__tablename__)


class CannotCopy(SectionbotError):
    pass


async def copy_tables(source: AsyncConnection, target: AsyncConnection) -> dict[str, int]:
    """Creates the tables and fills them, within the callers' transactions. Returns the number of rows in each."""
    if found := await target.run_sync(lambda connection: inspect(connection).get_table_names()):
        raise CannotCopy(
            f"The new database is not empty: it has the tables {listed(sorted(found))}. Give an empty one."
        )
    await target.run_sync(upgrade)
    old, new = await source.run_sync(_schema), await target.run_sync(_schema)
    tables = [table for table in new.sorted_tables if table.name not in _LEFT_OUT]
    for table in reversed(tables):
        # A migration may have put a first row there.
        if await _count(target, table):
            await target.execute(delete(table))
    for table in tables:
        await _copy_rows(source, old.tables[table.name], target, table)
        if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            await target.execute(select(func.setval(sequence, func.max(serial))))
    return {table.name: await _count(target, table) for table in tables}


def _schema(connection: Connection) -> MetaData:
    schema = MetaData()
    with warnings.catch_warnings():
        # The migrations have made the indexes, so it does not matter that some cannot be read back.
        warnings.filterwarnings("ignore", ".*expression-based index")
        # SQLite's triggers fill its search tables.
        schema.reflect(connection, only=lambda name, _: not name.startswith(SEARCH_TABLE))
    return schema


async def _count(connection: AsyncConnection, table: Table) -> int:
    return (await connection.execute(select(func.count()).select_from(table))).scalar_one()


async def _copy_rows(source: AsyncConnection, old: Table, target: AsyncConnection, new: Table) -> None:
    # A row may point to a later row of its own table, so those columns are filled in afterwards.
    later = [key.parent.name for key in new.foreign_keys if key.references(new)]
    async with source.stream(select(*(old.c[each.name] for each in new.c if each.name not in later))) as result:
        async for rows in result.mappings().partitions(ROWS_AT_ONCE):
            await target.execute(new.insert(), [dict(row) for row in rows])
    same_row = [each == bindparam(f"key_{each.name}") for each in new.primary_key]
    keys = [old.c[each.name].label(f"key_{each.name}") for each in new.primary_key]
    for name in later:
        if links := (await source.execute(select(*keys, old.c[name]).where(old.c[name].is_not(None)))).mappings().all():
            await target.execute(update(new).where(*same_row), [dict(link) for link in links])
