"""Finding the intents that the dispatcher must look at."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import select

from sectionbot.store.base import NOW
from sectionbot.store.database import Database
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.states import OPEN, Job, Stage
from sectionbot.store.tables import Intent, Offer

# A first try does not wait for `due_at`: the replica that stored it may have a clock that is ahead.
_DUE = (Intent.due_at <= NOW) | (Intent.due_at == Intent.created_at)
_BEGUN, _STOPS = Intent.stage != Stage.NEW, Intent.job == Job.STOP
_OVERRIDES = Offer.override_by.is_not(None) & Offer.state.in_(OPEN)
IS_QUEUED = _DUE | _BEGUN | _STOPS
_QUEUE = (
    select(Intent.id, Intent.job, Intent.paced & ~_BEGUN, _DUE, _OVERRIDES, Offer.airflow, Offer.dag_id, Offer.run_id)
    .join(Offer, Offer.id == Intent.offer_id)
    .where(IS_QUEUED)
    .order_by(_STOPS.desc(), _BEGUN.desc(), Intent.paced, Offer.run_after, Intent.created_at, Offer.map_index)
)


@dataclass(frozen=True)
class QueuedIntent:
    id: str
    job: Job
    paced: bool
    is_due: bool
    overrides: bool
    """Somebody has broken glass for this offer."""
    run: RunKey


async def queued_intents(database: Database) -> list[QueuedIntent]:
    """Returns those that are due, begun or a stop, in the order in which they should go."""
    rows = await database.rows(_QUEUE, now=datetime.now(UTC))
    return [
        QueuedIntent(key, job, paced, is_due, urgent, RunKey(*ids)) for key, job, paced, is_due, urgent, *ids in rows
    ]


async def intent_with_offer(database: Database, intent_id: str) -> tuple[Intent, Offer] | None:
    async with database.read() as session:
        intent = await session.get(Intent, intent_id)
        return (intent, await session.get_one(Offer, intent.offer_id)) if intent else None
