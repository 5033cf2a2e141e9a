"""Checks the hash chain, by itself and against heads that were kept elsewhere."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import Text, cast

from sectionbot.audit.chain import GENESIS, HEAD_DIGITS, format_head, link
from sectionbot.audit.entry import Entry
from sectionbot.audit.reading import row_batches
from sectionbot.errors import SectionbotError
from sectionbot.store.audit_table import AuditRow
from sectionbot.store.database import Database

FAULTS_LISTED = 20


class MalformedHead(SectionbotError):
    pass


@dataclass
class Verification:
    entries: int = 0
    last_number: int = 0
    last_hash: str = GENESIS
    fault_count: int = 0
    faults: list[str] = field(default_factory=list)
    """Only the first few faults are kept."""

    @property
    def head(self) -> str:
        return format_head(self.last_number, self.last_hash)

    def add_fault(self, fault: str) -> None:
        self.fault_count += 1
        if len(self.faults) < FAULTS_LISTED:
            self.faults.append(fault)


async def verify(database: Database, heads: Iterable[str] = ()) -> Verification:
    expected: dict[int, list[str]] = {}
    for number, digits in map(_parse_head, heads):
        expected.setdefault(number, []).append(digits)
    result = Verification()
    # The time is read as text, so that a mangled one is a finding and not a crash.
    columns = (AuditRow.hash, AuditRow.body, cast(AuditRow.at, Text), AuditRow.event, AuditRow.offer_id)
    async for rows in row_batches(database, columns):
        for number, digest, body, at, event, offer_id in rows:
            if number < 1:
                result.add_fault(f"Entry {number} was put before the start of the log.")
                continue
            if number != result.last_number + 1:
                result.add_fault(_removed(result.last_number + 1, number - 1))
            elif digest != link(result.last_hash, number, body):
                result.add_fault(f"Entry {number} does not fit the chain: it or the one before was edited or moved.")
            elif not _columns_agree(body, at, event, offer_id):
                result.add_fault(f"Entry {number} was edited: its time, event or offer differs from its hashed body.")
            if not all(str(digest).startswith(digits) for digits in expected.pop(number, ())):
                result.add_fault(f"Entry {number} does not have the given head: the log up to it was rewritten.")
            result.entries += 1
            result.last_number, result.last_hash = number, digest
    for number in sorted(expected):
        result.add_fault(f"The given head names entry {number}, which is gone. The log ends at {result.last_number}.")
    return result


def _parse_head(typed: str) -> tuple[int, str]:
    match = re.fullmatch(rf"(\d{{1,18}}):([0-9a-f]{{{HEAD_DIGITS},64}})", typed.strip(" `\r\n").lower())
    if not match:
        raise MalformedHead(f"{typed!r} is not a head. Copy all of it: a number, a colon and {HEAD_DIGITS} hex digits.")
    return int(match[1]), match[2]


def _removed(first: int, last: int) -> str:
    return f"Entry {first} was removed." if first == last else f"Entries {first} to {last} were removed."


def _columns_agree(body: str, at: str, event: str, offer_id: str | None) -> bool:
    """An edited look-up column would hide its entry from a filtered export."""
    try:
        entry = Entry.model_validate_json(body)
        return (entry.at, entry.event, entry.offer_id) == (
            datetime.fromisoformat(at).replace(tzinfo=UTC),
            event,
            offer_id,
        )
    except ValueError:
        return False
