"""Appends entries to the hash chain."""

import hashlib
import json
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.audit.entry import Entry
from sectionbot.keys import Purpose, SigningKey
from sectionbot.store.audit_table import AuditRow

GENESIS = "0" * 64
# 128 bits fit on a card, and nobody can find another chain that ends in the same ones.
HEAD_DIGITS = 32


async def append(session: AsyncSession, entry: Entry, key: SigningKey | None) -> str:
    """Add `entry` within the caller's `Database.transaction()`, and return the chain's new head.

    That transaction admits one writer at a time. Without it a race would fail on the primary key, not fork the chain.
    """
    newest = select(AuditRow.number, AuditRow.hash).order_by(AuditRow.number.desc()).limit(1)
    number, previous = (await session.execute(newest)).first() or (0, GENESIS)
    row = chained_row(entry, number + 1, previous, key)
    await session.execute(insert(AuditRow), row)
    return format_head(row["number"], row["hash"])


def chained_row(entry: Entry, number: int, previous: str, key: SigningKey | None) -> dict[str, Any]:
    fields = entry.model_dump(mode="json")
    if key:
        # An entry that names the head before it can be checked alone, as in a filtered export.
        fields["previous"] = previous
        fields["signature"] = key.sign(Purpose.AUDIT_HEAD, signed_text(number, fields))
    body = canonical(fields)
    look_up = {"at": entry.at, "event": entry.event.value, "offer_id": entry.offer_id}
    return {"number": number, "body": body, "hash": link(previous, number, body), **look_up}


def canonical(fields: dict[str, Any]) -> str:
    # The text is ASCII only, so that no database's encoding can alter or refuse it.
    return json.dumps(fields, separators=(",", ":"))


def signed_text(number: int, fields: dict[str, Any]) -> bytes:
    return f"{number}\n{canonical(fields)}".encode()


def link(previous: str, number: int, body: str) -> str:
    return hashlib.sha256(f"{previous}\n{number}\n{body}".encode()).hexdigest()


def format_head(number: int, digest: str) -> str:
    return f"{number}:{digest[:HEAD_DIGITS]}"
