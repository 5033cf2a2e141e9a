"""Expiring offers, and posting the cards of runs that take long to end."""

from sectionbot.approvals.closing import close
from sectionbot.approvals.context import Context
from sectionbot.approvals.lifecycle import Change
from sectionbot.approvals.notify.cards import CARD_WITHOUT_END_AFTER, announce
from sectionbot.approvals.transaction import begin
from sectionbot.store.chunks import OFFERS_A_TRANSACTION
from sectionbot.store.queries.offers import offers_where
from sectionbot.store.queries.timed import has_expired, unannounced_since


async def expire_and_announce(context: Context) -> None:
    async with begin(context) as tx:
        for offer in await offers_where(tx.session, has_expired(tx.now), limit=OFFERS_A_TRANSACTION):
            await close(tx, offer, Change.EXPIRE)
        overdue = unannounced_since(tx.now - CARD_WITHOUT_END_AFTER)
        for offer in await offers_where(tx.session, overdue, limit=OFFERS_A_TRANSACTION):
            await announce(tx, offer)
