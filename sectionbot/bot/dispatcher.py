"""The loop that starts the intents that are due: one at a time for a run, several runs at once."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta

import structlog
from sqlalchemy import select

from sectionbot.approvals.context import Context
from sectionbot.approvals.jobs.carrying_out import carry_out
from sectionbot.approvals.jobs.work import Work
from sectionbot.approvals.observing import RunKey
from sectionbot.bot.loops import AT_ONCE, FINISH_SECONDS, Loop, finish, report
from sectionbot.bot.monitoring.health import Health
from sectionbot.bot.monitoring.metrics import JOB_SECONDS
from sectionbot.bot.pace import Pace
from sectionbot.store.claim import Claim
from sectionbot.store.states import Job, Stage
from sectionbot.store.tables import Intent, Offer

AT_ONCE_FOR_AN_AIRFLOW = 4
PART = "releases"


class Dispatcher:
    def __init__(self, context: Context, claim: Claim, health: Health, pace: Pace) -> None:
        self._context = context
        self._claim = claim
        self._health = health
        self._pace = pace
        self._busy: dict[RunKey, asyncio.Task[None]] = {}
        self._next_paced = 0.0
        self.loop = Loop("intents", self._start_due, after_commit=AT_ONCE)

    async def __aenter__(self) -> "Dispatcher":
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        await finish(list(self._busy.values()), 0 if error else FINISH_SECONDS)

    async def _start_due(self) -> float:
        now, clock = datetime.now(UTC), asyncio.get_running_loop().time()
        # A run that was busy when the query began may have finished the intent that the query returns.
        taken = set(self._busy)
        # A first try does not wait for `due_at`: the replica that stored it may have a clock that is ahead.
        due = (Intent.due_at <= now) | (Intent.due_at == Intent.created_at)
        begun = Intent.stage != Stage.NEW
        query = (
            select(Intent.id, Intent.job, Intent.paced & ~begun, due, Offer.airflow, Offer.dag_id, Offer.run_id)
            .join(Offer, Offer.id == Intent.offer_id)
            .where(due | begun | (Intent.job == Job.STOP))
            .order_by((Intent.job == Job.STOP).desc(), begun.desc(), Intent.paced, Offer.run_after, Intent.created_at)
        )
        async with self._context.database.read() as session:
            rows = (await session.execute(query)).all()
        load = Counter(key.airflow for key in self._busy)
        held: set[RunKey] = set()
        for intent_id, job, paced, is_due, *run in rows:
            key = RunKey(*run)
            if key in taken or (key in held and job is not Job.STOP) or (paced and clock < self._next_paced):
                continue
            # Even while it waits, a stop or a write that was begun holds back the jobs of its run, stops aside.
            held.add(key)
            if is_due and (job is Job.STOP or load[key.airflow] < AT_ONCE_FOR_AN_AIRFLOW):
                taken.add(key)
                load[key.airflow] += 1
                self._busy[key] = asyncio.create_task(self._work_on(key, intent_id))
                if paced:
                    self._next_paced = clock + self._pace.between_batch_releases
        return min(self._pace.timers, self._pace.retry)

    async def _work_on(self, key: RunKey, intent_id: str) -> None:
        try:
            async with self._context.database.read() as session:
                intent = await session.get(Intent, intent_id)
                offer = await session.get(Offer, intent.offer_id) if intent else None
            if intent and offer:
                with structlog.contextvars.bound_contextvars(offer=offer.id), JOB_SECONDS.labels(intent.job).time():
                    await carry_out(
                        Work(self._context, self._claim, intent, offer, timedelta(seconds=self._pace.retry))
                    )
            self._health.worked(PART)
        except Exception as error:
            report(self._health, PART, error)
            await asyncio.sleep(self._pace.retry)
        finally:
            del self._busy[key]
            self.loop.alarm.set()
