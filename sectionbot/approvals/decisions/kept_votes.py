"""Holds the votes whose check waits for Slack. The gate and the card never see them."""

from datetime import UTC, datetime

from sqlalchemy import ColumnElement, delete, select, update

from sectionbot.approvals.context import Context
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.transaction import Transaction, stable_id
from sectionbot.store.states import Topic
from sectionbot.store.tables import KeptVote, Offer


async def keep(context: Context, *votes: KeptVote) -> None:
    """Each vote replaces an earlier one of the same person on the same offer."""
    async with context.database.transaction() as session:
        for vote in votes:
            await session.merge(vote)


async def hand_over(context: Context, vote: KeptVote) -> None:
    """Leaves the rest of the check to the leader."""
    async with context.database.transaction() as session:
        await session.execute(update(KeptVote).where(*_same(vote)).values(due_at=vote.submitted_at))


async def due_votes(context: Context) -> list[KeptVote]:
    """Returns the oldest first."""
    query = select(KeptVote).where(KeptVote.due_at <= datetime.now(UTC)).order_by(KeptVote.submitted_at)
    async with context.database.query() as session:
        return list(await session.scalars(query))


async def take(tx: Transaction, vote: KeptVote) -> bool:
    """Returns False if the vote was withdrawn, replaced or checked by another process meanwhile."""
    return await _delete(tx, *_same(vote))


async def drop(tx: Transaction, offer: Offer, person_id: str) -> bool:
    return await _delete(tx, KeptVote.offer_id == offer.id, KeptVote.person_id == person_id)


async def tell_not_counted(tx: Transaction, offer: Offer, vote: KeptVote, why: str) -> None:
    """The voter's dialog may be long closed, so they are told under the card."""
    await announce(tx, offer, even_if_quiet=True)
    # The offers of a summary card would fill its thread, so one reply an hour speaks for all of them.
    key = (offer.card_id, f"{tx.now:%F %H}") if offer.batch else (offer.id, vote.submitted_at)
    notice_id = stable_id(Topic.VOTE_NOT_COUNTED, key, vote.person_id)
    await tx.notify_once(notice_id, Topic.VOTE_NOT_COUNTED, offer, [vote.person_id], {"why": why})


def _same(vote: KeptVote) -> list[ColumnElement[bool]]:
    own = [KeptVote.offer_id == vote.offer_id, KeptVote.person_id == vote.person_id]
    return [*own, KeptVote.submitted_at == vote.submitted_at]


async def _delete(tx: Transaction, *conditions: ColumnElement[bool]) -> bool:
    return await tx.session.scalar(delete(KeptVote).where(*conditions).returning(KeptVote.person_id)) is not None
