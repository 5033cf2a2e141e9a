"""The database: migrations and transactions, on SQLite or PostgreSQL."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from sqlalchemy import event, func, make_url, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from sectionbot.errors import SectionbotError

DRIVERS = {"sqlite": "sqlite+aiosqlite", "postgresql": "postgresql+asyncpg", "postgres": "postgresql+asyncpg"}
WRITE_LOCK = 0x5EC7_0001
LOCK_WAIT_SECONDS = 10
STATEMENT_SECONDS = 30
STALLED_WRITER = "5s"
COMMITS_CHANNEL = "sectionbot"
# PostgreSQL's own idle timeout does not run while a client is between preparing a statement and executing it.
_EVICT_STALLED_WRITER = text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    f"WHERE locktype = 'advisory' AND objid = {WRITE_LOCK} AND granted AND datname = current_database() "
    "AND wait_event = 'ClientRead' AND state_change < clock_timestamp() - CAST(CAST(:stalled AS text) AS interval)"
)


class DatabaseUnavailable(SectionbotError):
    """The database is away, locked or full."""


class Database:
    def __init__(self, url: str) -> None:
        parsed = make_url(url)
        if parsed.get_backend_name() not in DRIVERS:
            raise DatabaseUnavailable("`database` must start with sqlite:/// or postgresql://.")
        self.url = parsed.set(drivername=DRIVERS[parsed.get_backend_name()])
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if "sslmode" in self.url.query:
            # Hosts hand out libpq's spelling; asyncpg calls the same setting `ssl`.
            ssl = {"ssl": self.url.query["sslmode"]}
            self.url = self.url.difference_update_query(["sslmode"]).update_query_dict(ssl)
        options: dict[str, Any] = {"timeout": LOCK_WAIT_SECONDS}
        self._faults: tuple[type[Exception], ...] = (DBAPIError, PoolTimeout, OSError)
        if self.is_sqlite:
            self.engine = create_async_engine(self.url, connect_args=options, hide_parameters=True)
            event.listen(self.engine.sync_engine, "connect", _prepare_sqlite)
        else:
            try:
                asyncpg = import_module("asyncpg")
            except ModuleNotFoundError as error:
                raise DatabaseUnavailable("PostgreSQL needs the `postgres` extra of sectionbot.") from error
            # SQLAlchemy lets the driver's own errors through while it connects.
            self._faults += (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
            options["command_timeout"] = STATEMENT_SECONDS
            options["server_settings"] = {"lock_timeout": f"{LOCK_WAIT_SECONDS}s", "application_name": "sectionbot"}
            # At a stricter level a transaction would read what was there before it got the write lock.
            self.engine = create_async_engine(
                self.url,
                connect_args=options,
                hide_parameters=True,
                pool_pre_ping=True,
                isolation_level="READ COMMITTED",
            )
        self._sessions = async_sessionmaker(self.engine, expire_on_commit=False)
        self._writer = asyncio.Lock()
        self._name = uuid.uuid4().hex
        self.on_commit: list[Callable[[], None]] = []

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncSession]:
        """All queries of the session see the database as it was at the first one."""
        async with self.query() as session:
            if self.is_sqlite:
                await session.execute(text("BEGIN"))
            else:
                await session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            yield session

    @asynccontextmanager
    async def autocommit(self) -> AsyncIterator[AsyncSession]:
        """Each statement commits by itself, and holds no lock afterwards. PostgreSQL only."""
        async with self.query() as session:
            await session.connection(execution_options={"isolation_level": "AUTOCOMMIT"})
            yield session

    @asynccontextmanager
    async def query(self) -> AsyncIterator[AsyncSession]:
        """Opens a session for one statement, which needs no snapshot. The loops ask many of those each second."""
        try:
            async with self._sessions() as session:
                yield session
        except self._faults as error:
            cause = getattr(error, "orig", error)
            raise DatabaseUnavailable(f"The database did not answer: {str(cause) or type(cause).__name__}") from error

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncSession]:
        """Admits one writer at a time across processes, so what it reads holds. Do no other I/O inside."""
        async with self._writer, self.query() as session, session.begin():
            if self.is_sqlite:
                await session.execute(text("BEGIN IMMEDIATE"))
            else:
                await session.execute(
                    select(
                        # A paused replica must not hold the lock against the others.
                        func.set_config("idle_in_transaction_session_timeout", STALLED_WRITER, True),
                        func.pg_advisory_xact_lock(WRITE_LOCK),
                        func.pg_notify(COMMITS_CHANNEL, self._name),
                    )
                )
            yield session
        self._committed()

    async def ping(self) -> None:
        async with self.query() as session:
            await session.execute(select(1))

    async def now(self, session: AsyncSession) -> datetime:
        """Reads a clock that all replicas share."""
        if self.is_sqlite:
            return datetime.now(UTC)
        moment: datetime = (await session.execute(select(func.clock_timestamp()))).scalar_one()
        return moment

    async def evict_stalled_writer(self, session: AsyncSession) -> None:
        """Ends the session of a replica that was paused or cut off while it held the write lock. PostgreSQL only."""
        await session.execute(_EVICT_STALLED_WRITER, {"stalled": STALLED_WRITER})

    async def hear_other_replicas(self) -> None:
        """Calls `on_commit` for the commits of other processes too, until the connection is lost. PostgreSQL only."""
        async with self.autocommit() as session:
            connection = await session.connection()
            driver: Any = (await connection.get_raw_connection()).driver_connection
            lost = asyncio.Event()
            driver.add_termination_listener(lambda _: lost.set())
            try:
                await driver.add_listener(COMMITS_CHANNEL, self._hear)
                await lost.wait()
            finally:
                await connection.invalidate()

    def _hear(self, _connection: object, _pid: int, _channel: str, sender: str) -> None:
        if sender != self._name:
            self._committed()

    def _committed(self) -> None:
        for listener in self.on_commit:
            listener()

    async def migrate(self) -> None:
        # Alembic is loaded before the lock is taken, or a slow import would count as a stalled writer.
        from sectionbot.store.upgrading import upgrade

        async with self.transaction() as session:
            await (await session.connection()).run_sync(upgrade)

    async def aclose(self) -> None:
        await self.engine.dispose()


def _prepare_sqlite(connection: Any, _: object) -> None:
    # The driver's own BEGIN would come too late to hold what a transaction has read.
    connection.isolation_level = None
    cursor = connection.cursor()
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()
