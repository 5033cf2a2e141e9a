import asyncio

import pytest
from sqlalchemy import text

from sectionbot.audit.chain import append
from sectionbot.audit.verify import MalformedHead, verify
from sectionbot.store.database import Database, DatabaseUnavailable
from tests.audit.history import SEPTEMBER, tamper, write


async def test_replicas_that_append_at_once_make_one_chain(database, url):
    other = Database(url)
    written = await asyncio.gather(*(write(replica, SEPTEMBER[:2]) for replica in [database, other] * 15))
    await other.aclose()
    result = await verify(database, [head for heads in written for head in heads])
    assert (result.entries, result.faults) == (60, [])


async def test_an_entry_is_undone_with_its_transaction_and_leaves_no_gap(database):
    with pytest.raises(LookupError):
        async with database.transaction() as session:
            await append(session, SEPTEMBER[0], None)
            raise LookupError
    (head,) = await write(database, SEPTEMBER[1:2])
    result = await verify(database)
    assert (result.entries, result.head, result.faults) == (1, head, [])


@pytest.mark.parametrize("statement", ["DELETE FROM audit_log", "UPDATE audit_log SET event = 'offer'"])
async def test_the_database_refuses_changes(database, statement):
    await write(database, SEPTEMBER)
    with pytest.raises(DatabaseUnavailable, match="append-only"):
        async with database.transaction() as session:
            await session.execute(text(statement))


def move(old, new):
    return f"UPDATE audit_log SET number = {new} WHERE number = {old}"


@pytest.mark.parametrize(
    ("statements", "fault"),
    [
        (["UPDATE audit_log SET body = replace(body, 'Reconciled', 'Checked')"], "Entry 3 does not fit"),
        (["UPDATE audit_log SET hash = 'x' WHERE number = 11"], "Entry 11 does not fit"),
        (["UPDATE audit_log SET event = 'offer' WHERE number = 9"], "Entry 9 was edited"),
        (["UPDATE audit_log SET at = '2020-01-01 00:00:00' WHERE number = 9"], "Entry 9 was edited"),
        (["UPDATE audit_log SET offer_id = NULL WHERE number = 6"], "Entry 6 was edited"),
        (["DELETE FROM audit_log WHERE number = 1"], "Entry 1 was removed."),
        (["DELETE FROM audit_log WHERE number IN (9, 10)"], "Entries 9 to 10 were removed."),
        (["DELETE FROM audit_log WHERE number = 10", move(11, 10)], "Entry 10 does not fit"),
        ([move(3, 99), move(4, 3), move(99, 4)], "Entry 3 does not fit"),
        ([move(11, 0)], "Entry 0 was put before"),
    ],
)
async def test_tampering_is_found_where_it_happened(database, statements, fault):
    await write(database, SEPTEMBER)
    await tamper(database, *statements)
    assert (await verify(database)).faults[0].startswith(fault)


async def test_a_head_shows_a_cut_tail_and_a_rewritten_chain(database):
    heads = await write(database, SEPTEMBER)
    await tamper(database, "DELETE FROM audit_log WHERE number > 8")
    assert (await verify(database, [f" `{heads[4].upper()}` "])).faults == []
    assert (await verify(database, [heads[9]])).faults == [
        "The given head names entry 10, which is gone. The log ends at 8."
    ]
    await write(database, [SEPTEMBER[2], SEPTEMBER[9]])
    assert (await verify(database)).faults == []
    assert (await verify(database, [heads[9]])).faults == [
        "Entry 10 does not have the given head: the log up to it was rewritten."
    ]
    with pytest.raises(MalformedHead):
        await verify(database, [heads[9][:10]])
