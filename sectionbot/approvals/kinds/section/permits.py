"""A permit lets a failed section be cleared in Airflow for as long as one approver could retry it.

The guard cannot tell a failed task from one that succeeded once it is cleared, so the bot has to vouch for the failure.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from sectionbot.airflow_client.errors import NotFound
from sectionbot.approvals.context import Context
from sectionbot.approvals.judging.facts import approved_release, load_facts
from sectionbot.approvals.kinds.section.following import with_known_aborts
from sectionbot.approvals.kinds.section.obstacles import retry_obstacle
from sectionbot.approvals.kinds.section.records import record_for
from sectionbot.approvals.kinds.section.refreshing import refresh_run
from sectionbot.approvals.transaction import Transaction, begin, stable_id
from sectionbot.policies.authors import Authors
from sectionbot.policies.retry_period import RetryPeriod, retry_period
from sectionbot.sections.follow_ups import retry_clearing
from sectionbot.sections.manifest import PERMIT_KEY, Permit, Release
from sectionbot.sections.release import delete_record, replace_record
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.permit_table import PermitRow
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.states import LIVE, State
from sectionbot.store.tables import Offer

IN_DOUBT = "in doubt"
"""These terms stand while a write is under way, so that a crash leaves the permit to be written or deleted again."""


@dataclass(frozen=True)
class _Wanted:
    terms: str | None = None
    period: RetryPeriod | None = None
    """It is None when no single approver can ever retry the offer again."""


async def review_next_permit(context: Context, airflow: str, pause: timedelta) -> bool:
    """Brings one due permit in line with the gate. Returns False if none is due. After a fault it waits for `pause`."""
    query = (
        select(PermitRow.offer_id)
        .join(Offer, Offer.id == PermitRow.offer_id)
        .where(PermitRow.due_at <= datetime.now(UTC), Offer.airflow == airflow)
        .order_by(PermitRow.terms.is_(None), PermitRow.due_at)
    )
    async with context.database.query() as session:
        if (offer_id := await session.scalar(query.limit(1))) is None:
            return False
    async with begin(context) as tx:
        offer, row = await tx.offer(offer_id), await tx.session.get_one(PermitRow, offer_id)
        if await _settle(tx, offer, row):
            return True
        row.terms, row.due_at = IN_DOUBT, tx.now + pause
    # A clear that the bot has not seen yet must keep the permit under which it began.
    snapshot = await refresh_run(context, RunKey.of(offer), advice=False)
    async with begin(context) as tx:
        offer, row = await tx.offer(offer_id), await tx.session.get_one(PermitRow, offer_id)
        if await _settle(tx, offer, row):
            return True
        wanted = await _wanted(tx, offer)
    client, record = context.airflow(airflow), _record(context, offer, wanted, snapshot)
    with suppress(NotFound):
        if record:
            await replace_record(client, offer.address, PERMIT_KEY, record.to_json())
        else:
            await delete_record(client, offer.address, PERMIT_KEY)
    async with begin(context) as tx:
        row = await tx.session.get_one(PermitRow, offer_id)
        row.terms, row.due_at = wanted.terms, tx.now
    return True


async def _settle(tx: Transaction, offer: Offer, row: PermitRow) -> bool:
    """If Airflow needs no write, this sets the next review and returns True."""
    if offer.state is State.RUNNING and offer.attempt and offer.attempt.person is None:
        row.due_at = None
        return True
    wanted = await _wanted(tx, offer)
    if wanted.terms != row.terms:
        return False
    if wanted.period:
        row.due_at = wanted.period.changes_at
    elif offer.state in LIVE:
        row.due_at = None
    else:
        await tx.session.delete(row)
    return True


async def _wanted(tx: Transaction, offer: Offer) -> _Wanted:
    policy = tx.context.policy_of(offer)
    if offer.state is not State.FAILED or policy is None or offer.progress is None:
        return _Wanted()
    period = retry_period(replace(await load_facts(tx.session, policy, offer, Authors(), tx.now), proposed_at=tx.now))
    if period is None or not period.is_open:
        return _Wanted(period=period)
    key = tx.context.signing_key()
    return _Wanted(stable_id(offer.progress.model_dump_json(), period.changes_at, key and key.public.text), period)


def _record(context: Context, offer: Offer, wanted: _Wanted, snapshot: RunSnapshot | None) -> Release | None:
    approved = approved_release(offer)
    if not (wanted.terms and wanted.period and approved and offer.attempt and snapshot):
        return None
    if retry_obstacle(offer, snapshot):
        return None
    manifest, code = snapshot.offers[offer.address], approved[1].preview.code
    snapshot = with_known_aborts(offer, snapshot)
    clearing = retry_clearing(snapshot, offer.address, manifest, cleared=offer.attempt.cleared, repeat_hidden=False)
    permit = Permit(str(code.commit or code.source_hash), wanted.period.changes_at)
    return record_for(context, offer, clearing, permit=permit) if clearing.instances else None
