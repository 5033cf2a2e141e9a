"""Exports the log as JSON, which is exact, and as CSV, which is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable

from sectionbot.audit.entry import Actor
from sectionbot.audit.reading import Filters, Logged, entry_batches
from sectionbot.store.database import Database

_COLUMNS = (
    "number time_utc event person_id person_name person_email qualification reason note outcome approvers offer_id "
    "airflow dag_id run_id section map_index label subject details preview dag_version policy policy_text hash "
    "commit source_hash authors values"
)
_LONGEST_CELL = 32_767  # Excel counts a cell's length in UTF-16 units.
_CUT = " [cut; the JSON export has it all]"
# Where the list separator is a semicolon, Excel also starts a cell after each semicolon and line break in a text.
_FORMULA_START = re.compile(r"""([;\t\r\n][ "]*|^[^\S\t\r\n]*)(?=[=+\-@＝＋－＠])""")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_NEEDS_CARE = re.compile(r"[=+\-@＝＋－＠\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


async def export_json(database: Database, filters: Filters) -> AsyncIterator[str]:
    """Writes an array with one entry a line. The hashed text is unchanged, so the chain can be checked from it."""
    separator = "[\n"
    async for batch in entry_batches(database, filters):
        if batch:
            yield separator + ",\n".join(f'{{"number":{n},"hash":"{h}",{body[1:]}' for n, h, body, _ in batch)
            separator = ",\n"
    yield "\n]\n" if separator == ",\n" else "[]\n"


async def export_csv(database: Database, filters: Filters) -> AsyncIterator[str]:
    # Without the byte-order mark, Excel reads the file in the local code page.
    yield "\ufeff" + _csv([_COLUMNS.split()])
    async for batch in entry_batches(database, filters):
        yield _csv([_cell(value) if value else "" for value in _values(logged)] for logged in batch)


def _csv(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _values(logged: Logged) -> tuple[str | None, ...]:
    entry, person = logged.entry, logged.entry.person
    return (
        str(logged.number),
        f"{entry.at:%Y-%m-%d %H:%M:%S}",
        entry.event,
        *((person.id, person.name, person.email, _qualification(person)) if person else (None,) * 4),
        entry.reason,
        entry.note,
        entry.outcome,
        "\n".join(f"{a.name} ({a.email or a.id}) {_qualification(a)}".strip() for a in entry.approvers),
        entry.offer_id,
        entry.airflow,
        entry.dag_id,
        entry.run_id,
        entry.section,
        str(entry.map_index) if entry.map_index >= 0 else None,
        entry.label,
        entry.subject,
        "\n".join(f"{name}: {value}" for name, value in entry.details.items()),
        "\n".join(entry.preview),
        entry.dag_version,
        entry.policy,
        entry.policy_text,
        logged.hash,
        entry.commit,
        entry.source_hash,
        "\n".join(entry.authors),
        "\n".join(entry.value_rows),
    )


def _qualification(actor: Actor) -> str:
    # A group's "@" at the start of a cell would read as a formula.
    parts = [f"as {actor.qualification}"] if actor.qualification else []
    if approver := actor.on_behalf_of:
        parts.append(f"for {approver.name} ({approver.email or approver.id}) {_qualification(approver)}".strip())
    return ", ".join([*parts, *([f"in the step {actor.step}"] if actor.step else [])])


def _cell(text: str) -> str:
    if _NEEDS_CARE.search(text):
        text = _FORMULA_START.sub(r"\1'", _CONTROL.sub("\ufffd", text))
    if len(text) > _LONGEST_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
        return units[: 2 * (_LONGEST_CELL - len(_CUT))].decode("utf-16-le", errors="ignore") + _CUT
    return text
