"""Gathers the tables that the report prints at its end."""

from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from sectionbot.audit.entry import Entry, Event
from sectionbot.audit.offered_tables import offered_tables
from sectionbot.audit.reading import DamagedEntry, Logged
from sectionbot.sections.tables import Table
from sectionbot.store.database import Database

DECISIONS = (Event.APPROVAL, Event.REJECTION, Event.OVERRIDE, Event.RELEASE, Event.RETRY)


class PrintedTable(NamedTuple):
    entry: Entry
    """The first decision on an offer with this table."""
    name: str
    table: Table | None
    """None if the log has lost it."""


class ReportTables:
    """The report prints the tables that somebody decided on. One that several offers share is printed once."""

    def __init__(self) -> None:
        self._first: dict[str, Entry] = {}

    def note(self, batch: Iterable[Logged]) -> None:
        for entry in (each.entry for each in batch if each.entry.table_hashes and each.entry.event in DECISIONS):
            for digest in entry.table_hashes.values():
                self._first.setdefault(digest, entry)

    async def read(self, database: Database) -> AsyncIterator[PrintedTable]:
        for digest, entry in self._first.items():
            name = next(name for name, each in entry.table_hashes.items() if each == digest)
            try:
                table = (await offered_tables(database, entry.offer_id, entry.table_hashes))[name]
            except DamagedEntry:
                table = None
            yield PrintedTable(entry, name, table)
