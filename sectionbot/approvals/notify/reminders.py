"""Reminding the approvers of a card that has waited, and later telling others."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, select

from sectionbot.approvals.context import Context
from sectionbot.approvals.judging.facts import freezes_on
from sectionbot.approvals.judging.status import status_of
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.policies.policy import Policy, Target
from sectionbot.policies.timing import hold
from sectionbot.store.queries.freezes import active_freezes
from sectionbot.store.queries.offers import offers_where
from sectionbot.store.states import State, Topic
from sectionbot.store.tables import Card, Notice, Offer

AT_ONCE = 50
TOPICS = (Topic.REMINDER, Topic.ESCALATION)


async def remind(context: Context) -> None:
    """Each card gets one reminder and one escalation, and only while a release could start."""
    now = datetime.now(UTC)
    for policy in context.config().policy:
        for topic, after in zip(TOPICS, (policy.remind_after, policy.escalate_after), strict=True):
            if after and not hold(policy, now) and (cards := await _due_cards(context, policy, topic, after, now)):
                async with begin(context) as tx:
                    for card_id, count in cards:
                        await _queue(tx, policy, topic, card_id, count)


async def drop_if_stale(context: Context, notice: Notice) -> bool:
    """A reminder that was still queued at the decision, or when the window closed, is not sent."""
    if notice.topic not in TOPICS or notice.posting_since:
        return False
    async with context.database.read() as session:
        status = await status_of(context, session, await session.get_one(Offer, notice.offer_id))
        if status.offer.state is State.WAITING and status.policy and not status.hold:
            return False
    async with context.database.transaction() as session:
        await session.execute(delete(Notice).where(Notice.id == notice.id))
    return True


async def _due_cards(
    context: Context, policy: Policy, topic: Topic, after: timedelta, now: datetime
) -> list[tuple[str, int]]:
    told = (
        select(Offer.card_id)
        .join(Notice, Notice.offer_id == Offer.id)
        .where(Notice.topic == topic, Offer.policy == policy.name, Offer.card_id.is_not(None))
        .correlate(None)
    )
    query = (
        select(Card.id, Offer.airflow, Offer.dag_id, Offer.task_id, Offer.subject, Offer.kind)
        .join(Offer, Offer.card_id == Card.id)
        .where(Offer.state == State.WAITING, Offer.policy == policy.name)
        .where(Card.ts.is_not(None), Card.created_at <= now - after, Card.id.not_in(told))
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


async def _queue(tx: Transaction, policy: Policy, topic: Topic, card_id: str, count: int) -> None:
    waiting = Offer.card_id == card_id, Offer.policy == policy.name, Offer.state == State.WAITING
    for offer in await offers_where(tx.session, *waiting, limit=1):
        verdict = (await status_of(tx.context, tx.session, offer)).verdict
        needed = [principal for need in verdict.quorum.missing for principal in need.principals] if verdict else []
        mentions = policy.escalate_to if topic is Topic.ESCALATION else dict.fromkeys(needed)
        since = (await tx.session.get_one(Card, card_id)).created_at.isoformat()
        await tx.notify(topic, policy.name, offer=offer, mentions=mentions, count=str(count), waiting_since=since)
