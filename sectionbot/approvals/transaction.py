"""One transaction: a change of state commits together with its audit entry and the work that it leaves to do."""

import hashlib
import json
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.approvals.context import Context
from sectionbot.audit.chain import append
from sectionbot.audit.entry import Actor, Entry, Event
from sectionbot.policies.people import Person
from sectionbot.policies.rules import qualification
from sectionbot.store.states import UNDER_WAY, Cause, Job, Stage, State, Topic
from sectionbot.store.tables import Card, Intent, Notice, Offer

_CLOSING_EVENTS = {
    State.REJECTED: Event.REJECTION,
    State.EXPIRED: Event.EXPIRY,
    State.SUPERSEDED: Event.SUPERSEDED,
    State.OUTDATED: Event.OUTDATED,
    State.BYPASSED: Event.IRREGULARITY,
}


def stable_id(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


class Transaction:
    def __init__(self, context: Context, session: AsyncSession) -> None:
        self.context = context
        self.session = session
        self.now = datetime.now(UTC)

    async def offer(self, offer_id: str) -> Offer:
        return await self.session.get_one(Offer, offer_id)

    async def touch(self, offer: Offer, *, urgent: bool = True) -> None:
        """Note that the offer has changed, so that its card is drawn again."""
        offer.revision += 1
        if offer.card_id:
            card = await self.session.get_one(Card, offer.card_id)
            card.urgent = urgent or (card.urgent and card.due_at is not None)
            card.due_at = min(card.due_at or self.now, self.now)
            card.revision += 1

    async def move(self, offer: Offer, state: State, cause: Cause | None = None, detail: str | None = None) -> None:
        if (offer.state, offer.cause, offer.cause_detail) == (state, cause, detail):
            return
        if offer.state in UNDER_WAY and state not in UNDER_WAY:
            await self._pass_turn(offer)
        offer.state, offer.cause, offer.cause_detail, offer.changed_at = state, cause, detail, self.now
        await self.touch(offer, urgent=state not in (State.APPROVED, *UNDER_WAY) or cause is not None)

    async def wound_down(self, offer: Offer) -> None:
        if offer.winding_down:
            offer.winding_down = False
            await self._pass_turn(offer)

    async def _pass_turn(self, offer: Offer) -> None:
        await self.nudge(Offer.cause == Cause.ANOTHER_RUNNING, Offer.dag_id == offer.dag_id)

    async def close(
        self,
        offer: Offer,
        state: State,
        cause: Cause | None = None,
        detail: str | None = None,
        *,
        person: Person | None = None,
        reason: str | None = None,
    ) -> None:
        await self.drop_intents(offer)
        await self.move(offer, state, cause, detail)
        offer.decided_by, offer.reason = person, reason
        note = self.context.words.cause(cause, detail) if cause else None
        await self.record(_CLOSING_EVENTS[state], offer, person, reason=reason, note=note)

    async def reopen(self, offer: Offer, cause: Cause | None = None, detail: str | None = None) -> None:
        """Call off a release that has not begun."""
        await self.drop_intents(offer)
        await self.move(offer, State.WAITING, cause, detail)
        offer.decided_by = offer.reason = None

    def intend(self, offer: Offer, job: Job, person: Person | None = None, reason: str | None = None) -> Intent:
        intent = Intent(
            id=uuid.uuid4().hex,
            offer_id=offer.id,
            job=job,
            person=person,
            reason=reason,
            created_at=self.now,
            due_at=self.now,
        )
        self.session.add(intent)
        return intent

    async def intents(self, offer: Offer) -> list[Intent]:
        return list(await self.session.scalars(select(Intent).where(Intent.offer_id == offer.id)))

    async def drop_intents(self, offer: Offer) -> None:
        offer.stop_by = None
        await self.session.execute(delete(Intent).where(Intent.offer_id == offer.id))

    async def nudge(self, *offers: ColumnElement[bool]) -> None:
        """Have the waiting releases of these offers look again now."""
        waiting = Intent.offer_id.in_(select(Offer.id).where(Offer.state == State.APPROVED, *offers))
        await self.session.execute(update(Intent).where(waiting, Intent.stage == Stage.NEW).values(due_at=self.now))

    def actor(self, offer: Offer, person: Person) -> Actor:
        policy = self.context.policy_of(offer)
        return Actor.of(person, qualification(policy, person) if policy else "")

    async def record(self, event: Event, offer: Offer, person: Person | None = None, **fields: Any) -> str:
        """Add an audit entry about the offer as it stands, and return the chain's head."""
        policy = self.context.policy_of(offer)
        entry = Entry(
            event=event,
            at=self.now,
            person=person and self.actor(offer, person),
            offer_id=offer.id,
            airflow=offer.airflow,
            dag_id=offer.dag_id,
            run_id=offer.run_id,
            section=offer.task_id,
            map_index=offer.map_index,
            label=offer.label,
            subject=offer.subject,
            details=offer.details,
            dag_version=offer.preview.dag_version and str(offer.preview.dag_version),
            commit=offer.preview.bundle_version,
            source_hash=offer.preview.source_hash,
            policy=policy and policy.name,
            policy_text=policy and policy.text,
            **{"preview": tuple(map(self.context.words.line, offer.preview.lines)), **fields},
        )
        return await append(self.session, entry)

    async def notify(
        self,
        topic: Topic,
        key: object,
        *,
        offer: Offer | None = None,
        channel: str | None = None,
        mentions: Iterable[str] = (),
        **facts: str,
    ) -> bool:
        """Queue a notice for `channel`, or else under the offer's card. Returns whether its `key` was new."""
        notice_id = stable_id(topic, key, offer and offer.id, channel)
        if await self.session.get(Notice, notice_id):
            return False
        deliverable = channel or (offer and offer.card_id)
        self.session.add(
            Notice(
                id=notice_id,
                topic=topic,
                offer_id=offer and offer.id,
                channel=channel,
                mentions=tuple(mentions),
                facts=facts,
                created_at=self.now,
                due_at=self.now if deliverable else None,
            )
        )
        return True

    async def tell_operators(self, topic: Topic, key: object, **facts: str) -> bool:
        channel = self.context.config().operators_channel
        return await self.notify(topic, key, offer=None, channel=channel, mentions=(), **facts)


@asynccontextmanager
async def begin(context: Context) -> AsyncIterator[Transaction]:
    async with context.database.transaction() as session:
        yield Transaction(context, session)
