"""Reminding the approvers of a card that has waited, and later telling others."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from sqlalchemy import SQLColumnExpression, delete, func, select
from sqlalchemy.orm import aliased

from sectionbot.approvals.context import Context
from sectionbot.approvals.judging.facts import freezes_on
from sectionbot.approvals.judging.status import status_of, statuses_of
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.policies.policy import Policy, Target
from sectionbot.policies.timing import hold
from sectionbot.store.queries.freezes import active_freezes
from sectionbot.store.queries.offers import has_pending_vote, offers_where
from sectionbot.store.states import State, Topic
from sectionbot.store.tables import Card, Notice, Offer, Proposal, Vote

AT_ONCE = 50
TOPICS = (Topic.REMINDER, Topic.ESCALATION)


async def remind(context: Context) -> None:
    """Each card gets one reminder and one escalation, and only while a release could start.

    Under `in_order` each approval starts the reminder's clock again, so that every step gets its own.
    """
    now = datetime.now(UTC)
    for policy in context.config().policy:
        for topic, after in zip(TOPICS, (policy.remind_after, policy.escalate_after), strict=True):
            if after and not hold(policy, now) and (cards := await _due_cards(context, policy, topic, after, now)):
                async with begin(context) as tx:
                    for card_id, count in cards:
                        await _queue(tx, policy, topic, card_id, count)


async def drop_if_stale(context: Context, notice: Notice) -> bool:
    """A reminder that was still queued at the decision, when the window closed or when the turn moved, is not sent."""
    if notice.topic not in (*TOPICS, Topic.TURN) or notice.posting_since:
        return False
    async with context.database.read() as session:
        status = await status_of(context, session, await session.get_one(Offer, notice.offer_id))
        turn = [need.name for need in status.verdict.quorum.turn] if status.verdict else []
        has_moved = "step" in notice.facts and notice.facts["step"] not in turn
        is_held = status.hold and not status.hold.not_before and notice.topic is not Topic.TURN
        if status.offer.state is State.WAITING and status.policy and not (is_held or has_moved):
            return False
    async with context.database.transaction() as session:
        await session.execute(delete(Notice).where(Notice.id == notice.id))
    return True


async def _due_cards(
    context: Context, policy: Policy, topic: Topic, after: timedelta, now: datetime
) -> list[tuple[str, int]]:
    since = _since(policy, topic)
    sibling = aliased(Offer)
    told = (
        select(sibling.card_id, func.max(Notice.created_at).label("at"))
        .join(Notice, Notice.offer_id == sibling.id)
        .where(Notice.topic == topic, sibling.policy == policy.name, sibling.card_id.is_not(None))
        .group_by(sibling.card_id)
        .subquery()
    )
    untold = told.c.at.is_(None) | (told.c.at < since) if _by_step(policy, topic) else told.c.at.is_(None)
    query = (
        select(Card.id, Offer.airflow, Offer.dag_id, Offer.task_id, Offer.subject, Offer.kind)
        .join(Offer, Offer.card_id == Card.id)
        .outerjoin(told, told.c.card_id == Card.id)
        .where(Offer.state == State.WAITING, Offer.policy == policy.name)
        .where(Card.ts.is_not(None), since <= now - after, untold)
    )
    async with context.database.read() as session:
        rows = (await session.execute(query)).all()
        freezes = await active_freezes(session, now)
    cards = Counter(
        card_id
        for card_id, airflow, dag_id, task_id, subject, kind in rows
        if not freezes_on(freezes, policy, Target(airflow, dag_id, task_id, subject, kind), now)
    )
    return list(cards.items())[:AT_ONCE]


def _by_step(policy: Policy, topic: Topic) -> bool:
    return policy.in_order and topic is Topic.REMINDER


def _since(policy: Policy, topic: Topic) -> SQLColumnExpression[datetime]:
    """Returns the time from which an offer counts as waiting."""
    if not _by_step(policy, topic):
        return Card.created_at
    last_vote = select(func.max(Vote.cast_at)).join(Proposal).where(Proposal.offer_id == Offer.id).scalar_subquery()
    return func.coalesce(last_vote, Card.created_at)


async def _queue(tx: Transaction, policy: Policy, topic: Topic, card_id: str, count: int) -> None:
    waiting = Offer.card_id == card_id, Offer.policy == policy.name, Offer.state == State.WAITING
    offers = await offers_where(tx.session, *waiting, limit=1)
    if by_step := _by_step(policy, topic):
        # The offers of a summary card may be at different steps.
        offers = await offers_where(tx.session, *waiting, ~has_pending_vote(), limit=1)
        offers += await offers_where(tx.session, *waiting, has_pending_vote(), limit=AT_ONCE)
    statuses = await statuses_of(tx.context, tx.session, offers)
    for first in statuses[:1]:
        needed = dict.fromkeys(principal for status in statuses for principal in status.asked)
        since, facts = (await tx.session.get_one(Card, card_id)).created_at, {"count": str(count)}
        if by_step and len(statuses) == 1 and first.verdict and not first.verdict.quorum.met:
            since = max([since, *(vote.at for vote in first.verdict.votes)])
            facts["step"] = first.verdict.quorum.turn[0].name or ""
        await tx.notify(
            topic,
            (policy.name, tx.now) if by_step else policy.name,
            offer=first.offer,
            channel=None,
            mentions=policy.escalate_to if topic is Topic.ESCALATION else needed,
            waiting_since=since.isoformat(),
            **facts,
        )
