"""How an offer stands to the other offers of its section, and to the clock."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, or_, select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.approvals.context import offers_where
from sectionbot.approvals.transaction import Transaction
from sectionbot.policies.freezes import Freeze
from sectionbot.policies.ordering import Peer, Precedents, check_exclusive, check_superseded, precedents
from sectionbot.policies.policy import Policy, matches_any
from sectionbot.policies.refusals import AnotherRunning, Superseded
from sectionbot.policies.timing import Hold, hold
from sectionbot.store.states import OPEN, UNDER_WAY, Cause, State
from sectionbot.store.tables import IncidentFreeze, Offer

Blocker = Superseded | Hold | AnotherRunning


async def blocker(
    session: AsyncSession, policy: Policy, offer: Offer, now: datetime, *, breaks_glass: bool = False
) -> Blocker | None:
    """What, apart from the votes, keeps the offer's section from starting now."""
    rivals = await _rivals(session, offer) if policy.supersede != "never" or policy.exclusive else []
    return (
        check_superseded(policy, _peer(offer), rivals)
        or (None if breaks_glass else await hold_on(session, policy, offer.dag_id, now))
        or check_exclusive(policy, _peer(offer), rivals)
    )


async def hold_on(session: AsyncSession, policy: Policy, dag_id: str, now: datetime) -> Hold | None:
    incidents = await session.scalars(select(IncidentFreeze).where(IncidentFreeze.ends_at > now))
    return hold(
        policy,
        now,
        (
            # Another replica's clock may be ahead, and a freeze holds from the moment that it is stored.
            Freeze(min(each.starts_at, now), each.ends_at, each.reason)
            for each in incidents
            if each.policy == policy.name and matches_any(dag_id, each.dags)
        ),
    )


async def precedents_of(session: AsyncSession, offer: Offer) -> Precedents:
    released = _peers(offer).where(Offer.released_at.is_not(None), Offer.run_id != offer.run_id)
    newest = released.order_by(Offer.run_after.desc()).limit(1)
    rows = [*await session.execute(newest), *await session.execute(newest.where(_same_subject(offer)))]
    # Another policy's subjects may be none of this voter's business.
    peers = (
        _peer(row) if row.policy == offer.policy or row.subject == offer.subject else replace(_peer(row), subject=None)
        for row in rows
    )
    return precedents(_peer(offer), peers)


async def supersede_older(tx: Transaction, policy: Policy, offer: Offer) -> None:
    if policy.supersede == "never":
        return
    older = (*_same_section(offer), _same_subject(offer), Offer.state.in_(OPEN), Offer.run_after < offer.run_after)
    for each in await offers_where(tx.session, *older):
        if check_superseded(policy, _peer(each), [_peer(offer)]):
            await tx.close(each, State.SUPERSEDED, Cause.NEWER_RUN, offer.run_id)


async def _rivals(session: AsyncSession, offer: Offer) -> list[Peer]:
    matter = or_(Offer.run_after > offer.run_after, Offer.state.in_(UNDER_WAY), Offer.winding_down)
    return list(map(_peer, await session.execute(_peers(offer).where(_same_subject(offer), matter))))


def _peers(offer: Offer) -> "Select[*tuple[Any, ...]]":
    identity = Offer.id, Offer.run_id, Offer.run_after, Offer.subject, Offer.policy, Offer.offered_again
    history = Offer.state, Offer.winding_down, Offer.offered_at, Offer.released_at, Offer.changed_at
    return select(*identity, *history).where(*_same_section(offer))


def _same_section(offer: Offer) -> list[ColumnElement[bool]]:
    return [Offer.airflow == offer.airflow, Offer.dag_id == offer.dag_id, Offer.task_id == offer.task_id]


def _same_subject(offer: Offer) -> ColumnElement[bool]:
    return Offer.subject.is_not_distinct_from(offer.subject)


def _peer(offer: Any) -> Peer:
    """From an offer or a row. A release that has begun, or went around the bot, must not be overtaken either."""
    running = offer.state in UNDER_WAY or offer.winding_down
    released_at = offer.released_at or (offer.changed_at if running or offer.state is State.BYPASSED else None)
    return Peer(
        offer.id,
        offer.run_id,
        offer.run_after,
        offer.offered_at,
        offer.subject,
        released_at,
        running,
        offer.offered_again,
    )
