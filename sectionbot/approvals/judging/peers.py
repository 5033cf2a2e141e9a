"""Loads the other offers of the same section, for the rules about order."""

from datetime import datetime

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.policies.ordering import Peer, Precedents, precedents
from sectionbot.policies.policy import Policy
from sectionbot.store.states import BUSY, Job, State
from sectionbot.store.tables import Attempt, Offer

# A release that has begun, or went around the bot, must not be overtaken either.
_RELEASED_WITHOUT_ATTEMPT = (State.RELEASING, State.STOPPING, State.BYPASSED)
_LAST_START = (
    select(func.max(Attempt.started_at)).where(Attempt.offer_id == Offer.id, Attempt.job != Job.RERUN).scalar_subquery()
)
_COLUMNS = (Offer.id, Offer.run_id, Offer.run_after, Offer.offered_at, Offer.subject, Offer.offered_again)


def peer_of(offer: Offer) -> Peer:
    starts = [attempt.started_at for attempt in offer.attempts if attempt.job is not Job.RERUN]
    own = offer.id, offer.run_id, offer.run_after, offer.offered_at, offer.subject, offer.offered_again
    return _peer(*own, offer.state, offer.changed_at, max(starts, default=None))


async def rivals_of(session: AsyncSession, policy: Policy, offer: Offer) -> list[Peer]:
    """Loads the offers of the same section and subject that can change the gate's verdict."""
    newer = Offer.run_after > offer.run_after
    if policy.supersede != "on_offer":
        newer &= Offer.released_at.is_not(None) | Offer.state.in_(_RELEASED_WITHOUT_ATTEMPT)
    matter = or_(newer, Offer.state.in_(BUSY))
    return await _peers(session, *same_section(offer), same_subject(offer), matter)


async def precedents_of(session: AsyncSession, offer: Offer) -> Precedents:
    released = *same_section(offer), Offer.released_at.is_not(None), Offer.run_id != offer.run_id
    return precedents(peer_of(offer), await _peers(session, *released, same_subject(offer), limit=1))


def same_section(offer: Offer) -> list[ColumnElement[bool]]:
    return [
        Offer.airflow == offer.airflow,
        Offer.dag_id == offer.dag_id,
        Offer.task_id == offer.task_id,
        Offer.kind == offer.kind,
    ]


def same_subject(offer: Offer) -> ColumnElement[bool]:
    # SQLAlchemy writes IS NULL for None. PostgreSQL could use no index for IS NOT DISTINCT FROM.
    return Offer.subject == offer.subject


async def _peers(session: AsyncSession, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Peer]:
    query = select(*_COLUMNS, Offer.state, Offer.changed_at, _LAST_START).where(*conditions)
    return [_peer(*row) for row in await session.execute(query.order_by(Offer.run_after.desc()).limit(limit))]


def _peer(
    offer_id: str,
    run_id: str,
    run_after: datetime,
    offered_at: datetime,
    subject: str | None,
    offered_again: bool,
    state: State,
    changed_at: datetime,
    last_start: datetime | None,
) -> Peer:
    starting = state is State.RELEASING or (last_start is None and state in _RELEASED_WITHOUT_ATTEMPT)
    released_at = changed_at if starting else last_start
    return Peer(offer_id, run_id, run_after, offered_at, subject, released_at, state in BUSY, offered_again)
