"""Looks offers up by their names, by parts of them, and by their days."""

import re
from collections.abc import Collection
from datetime import date

from sqlalchemy import ColumnElement, Select, and_, column, select, table, true, union_all
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import InstrumentedAttribute

from sectionbot.store.database import Database
from sectionbot.store.search_keys import fold
from sectionbot.store.tables import Offer, OfferDay

MOST_SEARCH_WORDS = 8
MOST_CANDIDATES = 1000
SEARCH_TABLE = "offer_names"
_INDEXED = table(SEARCH_TABLE, column("rowid"), column("id"), column("names"))


async def names_in(
    session: AsyncSession, folded: InstrumentedAttribute[str], names: Collection[str], offers: ColumnElement[bool]
) -> set[str]:
    """Returns those of the names that the column holds. SELECT DISTINCT would read every offer that shares one."""
    first, missing = select(folded).where(offers).order_by(folded).limit(1), set(names)
    while missing and (name := await session.scalar(first.where(folded.in_(missing)))) is not None:
        missing.remove(name)
    return set(names) - missing


def of_day(day: date, *others: ColumnElement[bool]) -> ColumnElement[bool]:
    """Matches the offers of the day, and those that match one of `others`. An OR would not use the indexes."""
    found = (select(Offer.id).where(each).correlate(None) for each in others)
    return Offer.id.in_(union_all(select(OfferDay.offer_id).where(OfferDay.day == day), *found))


def containing(search: str) -> ColumnElement[bool]:
    """Matches an offer if each word is a part of one of its names."""
    return and_(true(), *(Offer.search_text.contains(word, autoescape=True) for word in _words(search)))


async def containing_in_history(database: Database, search: str) -> ColumnElement[bool]:
    """Matches the same offers as `containing`, and finds a rare name without reading them all."""
    if not _words(search):
        return true()
    async with database.query() as session:
        ids = list(await session.scalars(ids_containing(database, search).limit(MOST_CANDIDATES + 1)))
    return Offer.id.in_(ids) if len(ids) <= MOST_CANDIDATES else containing(search)


def ids_containing(database: Database, search: str) -> Select[str]:
    """Selects them in no set order, through the index of trigrams: FTS5 on SQLite, and pg_trgm on PostgreSQL."""
    query = select(Offer.id).where(containing(search))
    # FTS5 finds only plain text of three characters or more.
    pieces = [piece for word in _words(search) for piece in re.findall(r"[^%_]{3,}", word)]
    if not (database.is_sqlite and pieces):
        return query
    indexed = (_INDEXED.c.names.like(f"%{piece}%") for piece in pieces)
    return query.join(_INDEXED, _INDEXED.c.id == Offer.id).where(*indexed).order_by(_INDEXED.c.rowid.desc())


def _words(search: str) -> list[str]:
    return fold(search).split()[:MOST_SEARCH_WORDS]
