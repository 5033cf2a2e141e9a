"""The bot's database on SQLite's plain driver. Without threads, the seed alone decides what overtakes what."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing

from sqlalchemy import create_engine, event
from sqlalchemy.ext.asyncio import AsyncResult
from sqlalchemy.orm import sessionmaker

from sectionbot.store.database import PREPARED_STATEMENTS, Database, prepare_sqlite

# An `AsyncSession` also loads all rows before it returns.
_WHOLE = {"prebuffer_rows": True}


def _awaitable(name, **defaults):
    async def method(self, *arguments, **options):
        return getattr(self._session, name)(*arguments, **defaults | options)

    return method


class DirectSession:
    """This stands for an `AsyncSession`."""

    execute, scalar, scalars = (_awaitable(name, execution_options=_WHOLE) for name in ("execute", "scalar", "scalars"))
    get, get_one, merge, delete, flush = map(_awaitable, ("get", "get_one", "merge", "delete", "flush"))

    def __init__(self, session):
        self._session = session

    def __getattr__(self, name):
        return getattr(self._session, name)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self._session.close()
        # Other tasks may come between any two sessions.
        await asyncio.sleep(0)

    @asynccontextmanager
    async def begin(self):
        with self._session.begin():
            yield

    async def stream(self, query):
        return AsyncResult(self._session.execute(query, execution_options=_WHOLE))


class DirectDatabase(Database):
    """The file must have its tables already."""

    def __init__(self, url):
        super().__init__(url)
        # A lock is never waited for, because nothing else could run meanwhile.
        settings = {"timeout": 0, "cached_statements": PREPARED_STATEMENTS}
        self._direct = create_engine(url, connect_args=settings, pool_size=0, pool_use_lifo=True)
        event.listen(self._direct, "connect", prepare_sqlite)
        event.listen(self._direct, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
        sessions = sessionmaker(self._direct, expire_on_commit=False)
        self._sessions = lambda: DirectSession(sessions())
        self.changes = 0
        event.listen(sessions, "after_commit", self._count_change)

    def _count_change(self, *_):
        self.changes += 1

    async def rows(self, query, **values):
        with self._direct.connect() as connection:
            rows = connection.execute(query, values).all()
        await asyncio.sleep(0)
        return rows

    def snapshot(self):
        with closing(sqlite3.connect(self.file)) as live:
            live.backup(copy := sqlite3.connect(":memory:"))
        return copy

    def restore(self, snapshot):
        self._count_change()
        with closing(sqlite3.connect(self.file)) as live:
            live.execute("PRAGMA synchronous=OFF")
            snapshot.backup(live)

    async def aclose(self):
        self._direct.dispose()
