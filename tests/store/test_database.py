import asyncio
from datetime import UTC, datetime, timedelta, timezone

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, func, select, text, update

from sectionbot.demo.processes import free_port
from sectionbot.store import database as module
from sectionbot.store.audit_table import AuditRow
from sectionbot.store.database import DatabaseUnavailable
from sectionbot.store.tables import Card, Notice, Receipt
from sectionbot.store.upgrading import DatabaseTooNew

NOW = datetime(2026, 3, 2, 10, tzinfo=UTC)


async def receipts(database):
    async with database.read() as session:
        return list(await session.scalars(select(Receipt.id).order_by(Receipt.id)))


async def add_receipt(database, name):
    async with database.transaction() as session:
        session.add(Receipt(id=name, at=NOW))


@pytest.mark.filterwarnings("ignore:.*expression-based index")
async def test_the_migrations_make_exactly_the_tables(database):
    def differences(connection):
        # Each database has its own kind of index for searching names.
        options = {"include_name": lambda name, *_: not (name or "").startswith(("offer_names", "ix_offers_names"))}
        return compare_metadata(MigrationContext.configure(connection, opts=options), AuditRow.metadata)

    async with database.read() as session:
        assert await (await session.connection()).run_sync(differences) == []


async def test_processes_that_start_together_migrate_once(connect, postgres):
    url = postgres.new_database()
    await asyncio.gather(*(connect(url).migrate() for _ in range(5)))
    async with connect(url).read() as session:
        assert await session.scalar(text("SELECT count(*) FROM alembic_version")) == 1


async def test_migrating_again_keeps_the_rows(database):
    await add_receipt(database, "kept")
    await database.migrate()
    assert await receipts(database) == ["kept"]


async def test_a_database_from_a_newer_version_is_refused(database):
    async with database.transaction() as session:
        await session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseTooNew, match="newer sectionbot"):
        await database.migrate()


async def count_up(databases):
    async def add_next(database):
        async with database.transaction() as session:
            count = await session.scalar(select(func.count(Receipt.id)))
            await asyncio.sleep(0.001)
            session.add(Receipt(id=f"{count:02}", at=NOW))

    await asyncio.gather(*(add_next(each) for each in databases for _ in range(10)))
    assert await receipts(databases[0]) == [f"{number:02}" for number in range(10 * len(databases))]


async def test_what_a_transaction_reads_holds_until_it_commits_across_processes(database, connect, url):
    await count_up([database, connect(url), connect(url)])


async def test_that_holds_whatever_isolation_the_server_defaults_to(connect, postgres):
    url = postgres.new_database()
    async with (database := connect(url)).transaction() as session:
        name = url.rpartition("/")[2]
        await session.execute(text(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'"))
    await database.migrate()
    await count_up([connect(url), connect(url)])


@pytest.mark.parametrize("ending", [RuntimeError, asyncio.CancelledError])
async def test_a_transaction_that_is_cut_off_stores_nothing_and_frees_the_lock(database, connect, url, ending):
    woken = []
    database.on_commit.append(woken.append)
    with pytest.raises(ending):
        async with database.transaction() as session:
            session.add(Receipt(id="lost", at=NOW))
            await session.flush()
            raise ending
    assert not woken
    await add_receipt(connect(url), "next")
    assert await receipts(database) == ["next"]


async def test_a_commit_names_the_tables_that_it_wrote_to(database):
    woken = []
    database.on_commit.append(woken.append)
    await add_receipt(database, "one")
    async with database.transaction() as session:
        await session.get(Receipt, "one")
    async with database.transaction() as session:
        await session.execute(update(Card).values(digest=None))
        await session.execute(delete(Notice))
    assert woken == [{"receipts"}, {"cards", "notices"}]


async def test_a_locked_database_is_unavailable_for_writes_and_still_answers_reads(database, connect, url, monkeypatch):
    monkeypatch.setattr(module, "LOCK_WAIT_SECONDS", 0.1)
    other = connect(url)
    async with database.transaction():
        with pytest.raises(DatabaseUnavailable, match="lock"):
            await add_receipt(other, "refused")
        assert await receipts(other) == []
    await add_receipt(other, "stored")
    assert await receipts(other) == ["stored"]


async def test_times_come_back_in_utc_and_nul_is_replaced(database):
    elsewhere = NOW.astimezone(timezone(timedelta(hours=5, minutes=30)))
    async with database.transaction() as session:
        session.add(Receipt(id="a\0b", at=elsewhere))
    async with database.read() as session:
        receipt = await session.scalar(select(Receipt))
    assert (receipt.id, receipt.at, receipt.at.tzinfo) == ("a\ufffdb", NOW, UTC)


async def test_a_database_that_cannot_be_reached_says_why_without_its_password(connect, postgres, tmp_path):
    causes = {
        f"sqlite:///{tmp_path}/missing/sectionbot.db": "unable to open",
        f"postgresql://postgres:hunter2@127.0.0.1:{free_port()}/any": "Connection refused",
        f"postgresql://postgres:hunter2@127.0.0.1:{postgres.port}/missing?sslmode=disable": "does not exist",
        f"postgresql://nobody:hunter2@127.0.0.1:{postgres.port}/postgres": "does not exist",
    }
    for url, cause in causes.items():
        with pytest.raises(DatabaseUnavailable, match=cause) as refused:
            await connect(url).migrate()
        assert "hunter2" not in str(refused.value)


async def test_a_commit_wakes_the_other_replicas(connect, postgres):
    url = postgres.new_database()
    writer, listener, woken = connect(url), connect(url), asyncio.Event()
    listener.on_commit.append(lambda _: woken.set())
    listening = asyncio.create_task(listener.hear_other_replicas())
    async with asyncio.timeout(10):
        while not woken.is_set():
            async with writer.transaction():
                await asyncio.sleep(0.01)
        async with writer.read() as session:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            await session.execute(text(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"))
        with pytest.raises(DatabaseUnavailable):
            await listening
