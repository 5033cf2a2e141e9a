"""Acting once on a request that Slack, or somebody who recorded it, delivers twice."""

from datetime import timedelta

from sqlalchemy import delete

from sectionbot.approvals.desk import Desk
from sectionbot.approvals.ledger import open_ledger
from sectionbot.store.tables import Receipt

RECEIPTS_KEPT = timedelta(days=1)


async def is_first_delivery(desk: Desk, request_id: str) -> bool:
    async with open_ledger(desk) as ledger:
        if await ledger.session.get(Receipt, request_id):
            return False
        ledger.session.add(Receipt(id=request_id, at=ledger.now))
        return True


async def forget_receipts(desk: Desk) -> None:
    async with open_ledger(desk) as ledger:
        await ledger.session.execute(delete(Receipt).where(Receipt.at < ledger.now - RECEIPTS_KEPT))
