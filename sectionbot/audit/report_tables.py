"""Gathers the tables that the report prints at its end."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from sectionbot.audit.entry import Entry, Event
from sectionbot.audit.offered_tables import tables_if_whole
from sectionbot.sections.tables import Table
from sectionbot.store.database import Database

_DECISIONS = (Event.APPROVAL, Event.REJECTION, Event.OVERRIDE, Event.RELEASE, Event.RETRY)


class PrintedTable(NamedTuple):
    entry: Entry
    """The first decision on the table's offer."""
    name: str
    table: Table | None
    """None if the log has lost it."""


class ReportTables:
    """The report prints the tables that somebody decided on."""

    def __init__(self) -> None:
        self._first: dict[str | None, Entry] = {}

    def note(self, entry: Entry) -> None:
        if entry.table_hashes and entry.event in _DECISIONS:
            self._first.setdefault(entry.offer_id, entry)

    async def read(self, database: Database) -> AsyncIterator[PrintedTable]:
        for entry in self._first.values():
            tables = await tables_if_whole(database, entry.offer_id, entry.table_hashes)
            for name in entry.table_hashes:
                yield PrintedTable(entry, name, tables.get(name))
