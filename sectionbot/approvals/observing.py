"""Bringing the offers of one run in line with a reading of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

import structlog
from sqlalchemy import ColumnElement, select

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.approvals.context import ROWS_REMEMBERED, Context, offers_where, release_owner
from sectionbot.approvals.following import follow, report_irregularities
from sectionbot.approvals.notify.cards import announce, batch_of
from sectionbot.approvals.obstruction import closure_of, ran_unreleased
from sectionbot.approvals.peers import blocker, supersede_older
from sectionbot.approvals.transaction import Transaction, begin, stable_id
from sectionbot.audit.entry import Event
from sectionbot.policies.refusals import Superseded
from sectionbot.policies.timing import expires_at
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.preview import Preview
from sectionbot.sections.reading import checked_preview
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import LIVE, OPEN, Cause, State, Topic
from sectionbot.store.tables import Offer, Vote
from sectionbot.text import normalised

CARD_WITHOUT_END_AFTER = timedelta(minutes=2)
log = structlog.get_logger()


@dataclass(frozen=True)
class RunKey:
    airflow: str
    dag_id: str
    run_id: str

    @classmethod
    def of(cls, offer: Offer) -> "RunKey":
        return cls(offer.airflow, offer.dag_id, offer.run_id)

    @property
    def offers(self) -> list[ColumnElement[bool]]:
        return [Offer.airflow == self.airflow, Offer.dag_id == self.dag_id, Offer.run_id == self.run_id]


@dataclass(frozen=True)
class Known:
    """The run's offers as they were just before Airflow was read."""

    revisions: Mapping[str, int]
    voted_on: Collection[str]
    releasing: bool
    """A job has one of them in hand, so a reading leaves that one alone."""


async def known_offers(context: Context, key: RunKey) -> Known:
    voted = Offer.state.in_(OPEN) & select(Vote).where(Vote.offer_id == Offer.id).exists()
    query = select(Offer.id, Offer.revision, Offer.state, voted.label("voted")).where(*key.offers)
    async with context.database.read() as session:
        rows = (await session.execute(query)).all()
    return Known(
        {row.id: row.revision for row in rows},
        {row.id for row in rows if row.voted},
        any(row.state is State.RELEASING for row in rows),
    )


async def observe(
    context: Context,
    key: RunKey,
    known: Known,
    snapshot: RunSnapshot | None,
    checked: Mapping[str, Preview],
    *,
    quiet: bool = False,
    partial: bool = False,
) -> bool:
    """False, with nothing changed, when an offer has changed since `known`: the snapshot may be older than that.

    So too when the snapshot is `partial`, with the Dag version of an earlier one, and an offer has seen another.
    """
    if not known.revisions and not (snapshot and (snapshot.offers or snapshot.unreadable)):
        return True
    async with begin(context) as tx:
        offers = await offers_where(tx.session, *key.offers)
        if {offer.id: offer.revision for offer in offers} != known.revisions:
            return False
        if snapshot is None:
            for offer in offers:
                await tx.wound_down(offer)
                if offer.state in LIVE:
                    await tx.close(offer, State.OUTDATED, Cause.RUN_DELETED)
            return True
        if partial and any(each.preview.dag_version != snapshot.dag_version for each in offers if each.state in OPEN):
            return False
        for offer in offers:
            await _update(tx, offer, snapshot, checked.get(offer.id))
        for address, manifest in snapshot.offers.items():
            if _offer_id(key, address, manifest.id) not in known.revisions:
                offers.append(await _admit(tx, key, snapshot, address, offers, quiet=quiet))
        for offer in offers:
            overdue = tx.now - offer.offered_at >= CARD_WITHOUT_END_AFTER
            if offer.announced_at is None and (snapshot.ended or overdue or offer.offered_again):
                await announce(tx, offer)
        await _report_unreadable(tx, key, snapshot)
    context.last_readings.pop(key, None)
    if any(offer.state in OPEN for offer in offers) and context.last_readings.getsizeof(snapshot) <= ROWS_REMEMBERED:
        context.last_readings[key] = replace(snapshot, holds=())
    return True


async def announce_offers(context: Context, key: RunKey) -> None:
    """For a run that has ended and whose tasks were all read finished: its cards need not wait for another reading."""
    async with begin(context) as tx:
        for offer in await offers_where(tx.session, *key.offers, Offer.announced_at.is_(None)):
            await announce(tx, offer)


def _offer_id(key: RunKey, address: MarkerAddress, manifest_id: str) -> str:
    return stable_id(key.airflow, key.dag_id, key.run_id, address.task_id, address.map_index, manifest_id)


async def checked_previews(
    client: AirflowClient, key: RunKey, snapshot: RunSnapshot, offer_ids: Collection[str]
) -> dict[str, Preview]:
    """By offer id, as Airflow's dry run corrects them."""
    previews = {}
    for address, manifest in snapshot.offers.items():
        if (offer_id := _offer_id(key, address, manifest.id)) in offer_ids:
            owner = snapshot.releases[address].owner if address in snapshot.releases else None
            preview = await checked_preview(client, snapshot, address, manifest.id, owner=owner)
            if isinstance(preview, Preview):
                previews[offer_id] = preview
    return previews


async def _admit(
    tx: Transaction, key: RunKey, snapshot: RunSnapshot, address: MarkerAddress, others: list[Offer], *, quiet: bool
) -> Offer:
    manifest = snapshot.offers[address]
    place = address.task_id, address.map_index
    earlier = [each for each in others if (each.task_id, each.map_index) == place and not each.has_successor]
    again = any(each.again_by for each in earlier)
    for each in earlier:
        each.has_successor = True
        await tx.touch(each, urgent=False)
    offer = Offer(
        id=_offer_id(key, address, manifest.id),
        airflow=key.airflow,
        dag_id=key.dag_id,
        run_id=key.run_id,
        task_id=address.task_id,
        map_index=address.map_index,
        manifest_id=manifest.id,
        run_after=snapshot.run.run_after,
        logical_date=snapshot.run.logical_date,
        triggered_by=snapshot.run.triggering_user_name,
        label=manifest.label,
        subject=manifest.subject and normalised(manifest.subject),
        details=manifest.details,
        requested_by=manifest.requested_by,
        preview=snapshot.preview(address),
        offered_at=tx.now,
        changed_at=tx.now,
        offered_again=again,
        quiet=(quiet or not manifest.announce) and not again,
        batch=None if again else batch_of(key.airflow, snapshot, address),
        votes=[],
    )
    if policy := tx.context.policy_of(offer):
        offer.policy, offer.expires_at = policy.name, expires_at(policy, tx.now)
    tx.session.add(offer)
    await tx.session.flush()
    await tx.record(Event.OFFER, offer)
    log.info("Found an offer", offer=offer.id, dag=key.dag_id, run=key.run_id, section=address.task_id)
    await _update(tx, offer, snapshot, offer.preview)
    if policy and offer.state in OPEN:
        if isinstance(newer := await blocker(tx.session, policy, offer, tx.now), Superseded):
            await tx.close(offer, State.SUPERSEDED, Cause.NEWER_RUN, newer.run_id)
        await supersede_older(tx, policy, offer)
    return offer


async def _update(tx: Transaction, offer: Offer, snapshot: RunSnapshot, checked: Preview | None) -> None:
    if offer.state is State.RELEASING or (offer.has_successor and offer.state not in LIVE and not offer.winding_down):
        return
    if offer.state in OPEN:
        # A record of our own whose clear never came is left from a release that was cut off.
        owner = None if snapshot.was_cleared(offer.address) else release_owner(offer)
        obstacle = snapshot.obstacle(offer.address, offer.manifest_id, owner=owner)
        if closure := (closure_of(obstacle) if obstacle else ran_unreleased(offer, snapshot)):
            await tx.close(offer, *closure)
        else:
            await _update_preview(tx, offer, checked or snapshot.preview(offer.address))
    else:
        await follow(tx, offer, snapshot)
    await report_irregularities(tx, offer, snapshot)


async def _update_preview(tx: Transaction, offer: Offer, preview: Preview) -> None:
    if preview != offer.preview:
        offer.preview = preview
        await tx.touch(offer, urgent=False)
    if any(vote.fingerprint != preview.fingerprint for vote in offer.votes):
        voters = tuple(tx.actor(offer, vote.person) for vote in offer.votes)
        offer.votes.clear()
        await tx.reopen(offer, Cause.PREVIEW_CHANGED)
        await tx.touch(offer)
        note = tx.context.words.cause(Cause.PREVIEW_CHANGED, None)
        await tx.record(Event.VOTES_VOIDED, offer, approvers=voters, note=note)


async def _report_unreadable(tx: Transaction, key: RunKey, snapshot: RunSnapshot) -> None:
    for address, cause in snapshot.unreadable.items():
        facts = {"airflow": key.airflow, "dag": key.dag_id, "section": address.task_id, "cause": cause}
        # Once a day for a marker, however many runs it has.
        if await tx.tell_operators(Topic.UNREADABLE_MANIFEST, (facts, tx.now.date()), run=key.run_id, **facts):
            log.warning("A manifest cannot be read", run=key.run_id, **facts)
