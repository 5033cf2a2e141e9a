"""Looks up parts of names in the database's index of trigrams: FTS5 on SQLite, and pg_trgm on PostgreSQL."""

import re
from collections.abc import Iterable

from sqlalchemy import ColumnElement, column, literal_column, select, table, true

from sectionbot.store.database import Database
from sectionbot.store.tables import Offer

MOST_CANDIDATES = 1000
SEARCH_TABLE = "offer_names"
_INDEXED = table(SEARCH_TABLE, column("id"), column("names"))
# PostgreSQL uses its index only for this very expression.
_NAMES: ColumnElement[str] = literal_column(
    "(dag_id || ' ' || task_id || ' ' || coalesce(subject, '') || ' ' || label || ' ' || run_id || ' ' || airflow)"
)


async def may_hold(database: Database, patterns: Iterable[str]) -> ColumnElement[bool]:
    """Matches at least the offers whose names hold all these LIKE patterns, in any letter case.

    If those are many, it matches all offers: a search that reads the newest first then soon has enough.
    """
    # The index finds only plain text of three characters or more.
    pieces = [f"%{piece}%" for pattern in patterns for piece in re.findall(r"[^\\%_]{3,}", pattern)]
    if not pieces:
        return true()
    if database.is_sqlite:
        query = select(_INDEXED.c.id).where(*map(_INDEXED.c.names.like, pieces))
    else:
        query = select(Offer.id).where(*map(_NAMES.ilike, pieces))
    async with database.query() as session:
        ids = list(await session.scalars(query.limit(MOST_CANDIDATES + 1)))
    return Offer.id.in_(ids) if len(ids) <= MOST_CANDIDATES else true()
