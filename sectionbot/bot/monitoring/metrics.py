"""The Prometheus metrics. Those about offers and queues are read from the database at each scrape."""

import asyncio
from datetime import UTC, datetime

from prometheus_client import Counter, Gauge, Histogram
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import InstrumentedAttribute

from sectionbot.audit.entry import Entry, Event
from sectionbot.bot.monitoring.health import Health
from sectionbot.store.audit_table import AuditRow
from sectionbot.store.database import Database
from sectionbot.store.states import LIVE, Cause, State
from sectionbot.store.tables import Card, Intent, Notice, Offer

OUTCOMES = (State.SUCCEEDED, State.FAILED, State.NOT_RUN, State.STOPPED)
WAITS_BY_POLICY = (Cause.HELD, Cause.ANOTHER_RUNNING, Cause.TASKS_ACTIVE)
SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

LEADER = Gauge("sectionbot_leader", "1 while this process watches Airflow and carries out releases.")
POLL_LAG = Gauge("sectionbot_poll_lag_seconds", "Time since the leader last polled an Airflow.", ["airflow"])
OFFERS = Gauge("sectionbot_offers", "Offers that are open or under way.", ["state"])
QUEUE_DEPTH = Gauge("sectionbot_queue_depth", "Writes that Airflow or Slack has yet to get.", ["queue"])
QUEUE_AGE = Gauge("sectionbot_queue_age_seconds", "The wait of the oldest of those writes.", ["queue"])
TROUBLES = Gauge("sectionbot_troubles", "Parts of this process whose last step failed.")
RELEASES = Counter("sectionbot_releases", "Released sections that ended, on any replica.", ["outcome"])
FAILED_STEPS = Counter("sectionbot_failed_steps", "Steps of background loops that failed.", ["part"])
API_ERRORS = Counter("sectionbot_api_errors", "Requests that failed or got no answer.", ["api", "name", "error"])
API_SECONDS = Histogram("sectionbot_api_seconds", "The time of a request.", ["api", "name"], buckets=SECONDS)
JOB_SECONDS = Histogram("sectionbot_job_seconds", "The time of one try at a job in Airflow.", ["job"], buckets=SECONDS)


def count_request(api: str, name: str, error: str | None, seconds: float) -> None:
    API_SECONDS.labels(api, name).observe(seconds)
    if error:
        API_ERRORS.labels(api, name, error).inc()


def count_airflow_request(airflow: str, method: str, status: int | None, seconds: float) -> None:
    # Airflow says "not found" for every section that is still locked.
    fine = status is not None and (status < 400 or status == 404)
    count_request("airflow", airflow, None if fine else str(status or "no answer"), seconds)


class Gauges:
    def __init__(self, database: Database, health: Health) -> None:
        self._database = database
        self._health = health
        self._counted_until: int | None = None
        self._reading = asyncio.Lock()

    def read_process(self) -> None:
        TROUBLES.set(len(self._health.troubles))
        POLL_LAG.clear()
        for airflow, polled_at in self._health.polled_at.items():
            POLL_LAG.labels(airflow).set(_age(polled_at()))

    async def read_database(self) -> None:
        async with self._reading, self._database.read() as session:
            live = select(Offer.state, func.count()).where(Offer.state.in_(LIVE)).group_by(Offer.state)
            counts = dict((await session.execute(live)).all())
            for state in LIVE:
                OFFERS.labels(state).set(counts.get(state, 0))
            # A release that waits for its window or its turn is not late.
            awaited = Intent.offer_id.in_(select(Offer.id).where(Offer.cause.in_(WAITS_BY_POLICY)))
            await _read_queue(session, "airflow", Intent.created_at, ~awaited)
            await _read_queue(session, "cards", Card.due_at, Card.due_at.is_not(None))
            await _read_queue(session, "notices", Notice.due_at, Notice.due_at.is_not(None))
            await self._count_outcomes(session)

    async def _count_outcomes(self, session: AsyncSession) -> None:
        newest = await session.scalar(select(func.max(AuditRow.number))) or 0
        if self._counted_until is None:
            for outcome in OUTCOMES:
                RELEASES.labels(outcome)
        else:
            fresh = AuditRow.number.between(self._counted_until + 1, newest)
            for body in await session.scalars(select(AuditRow.body).where(fresh, AuditRow.event == Event.OUTCOME)):
                RELEASES.labels(Entry.model_validate_json(body).outcome).inc()
        self._counted_until = newest


async def _read_queue(
    session: AsyncSession, queue: str, since: InstrumentedAttribute[datetime | None], waiting: ColumnElement[bool]
) -> None:
    depth, oldest = (await session.execute(select(func.count(since), func.min(since)).where(waiting))).one()
    QUEUE_DEPTH.labels(queue).set(depth)
    QUEUE_AGE.labels(queue).set(_age(oldest) if oldest else 0)


def _age(moment: datetime) -> float:
    return max(0, (datetime.now(UTC) - moment).total_seconds())
