"""Retrying the failed instances of a released section."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sectionbot.approvals.context import Context, release_owner
from sectionbot.approvals.decisions.access import Access, authorize, record_refusal, refuse, unless_in
from sectionbot.approvals.directory import FRESH, RECENT
from sectionbot.approvals.obstruction import closure_of
from sectionbot.approvals.peers import blocker, precedents_of
from sectionbot.approvals.refreshing import refresh_offer
from sectionbot.approvals.refusals import CodeNotApproved, NothingToRetry, Obstructed, StaleDialog
from sectionbot.approvals.tally import authors_of
from sectionbot.approvals.transaction import begin, stable_id
from sectionbot.audit.entry import Event
from sectionbot.policies.ordering import Precedents
from sectionbot.policies.quorum import quorum
from sectionbot.policies.refusals import Refusal
from sectionbot.sections import obstacles, states
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.follow_ups import clearing_lines, rerun_clearing, retry_clearing
from sectionbot.sections.instances import Instance
from sectionbot.sections.preview import Line
from sectionbot.sections.progress import Outcome
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import Job, State
from sectionbot.store.tables import Offer


@dataclass(frozen=True)
class RetryPlan:
    access: Access
    failed: list[Instance]
    lines: list[Line]
    clearing: Clearing
    job: Job
    dag_version: int | None
    new_code: str | None
    """The version that would run, when it is not the one that was approved."""
    precedents: Precedents
    fingerprint: str


async def plan_retry(
    context: Context, offer_id: str, user_id: str, chosen: Collection[str] | None = None, max_age: timedelta = RECENT
) -> RetryPlan | Refusal:
    """`chosen` holds the Airflow ids of failed instances. Without it, all of them."""
    if isinstance(access := await authorize(context, offer_id, user_id, max_age), Refusal):
        return access
    offer, snapshot = await refresh_offer(context, access.offer)
    if refusal := unless_in(offer, [State.FAILED]) or retry_obstruction(offer, snapshot):
        return refusal
    assert snapshot
    async with context.database.read() as session:
        blocked = await blocker(session, access.policy, offer, datetime.now(UTC))
        precedents = await precedents_of(session, offer)
    if blocked:
        return await refuse(context, offer, access.person, blocked)
    manifest = snapshot.offers[offer.address]
    everything = retry_clearing(snapshot, offer.address, manifest, cleared=offer.cleared)
    failed_ids = {each.id for each in snapshot.instances if each.state == states.FAILED}
    failed = [each for each in everything.instances if each.id in failed_ids]
    keys = None if chosen is None else [each.key for each in failed if each.id in chosen]
    clearing = retry_clearing(snapshot, offer.address, manifest, keys, cleared=offer.cleared)
    job = Job.RETRY
    if offer.progress and offer.progress.outcome is Outcome.SUCCEEDED and not offer.rerunning:
        # The section succeeded, and it is its rerun that did not start.
        job = Job.RERUN
        everything = clearing = rerun_clearing(snapshot, offer.address, manifest) or clearing
    if not clearing.instances:
        return NothingToRetry()
    if new_code := _new_code(offer, snapshot):
        alone = quorum(access.policy, [access.person], await authors_of(context, offer, access.policy))
        if not alone.met:
            return await refuse(context, offer, access.person, CodeNotApproved())
    return RetryPlan(
        Access(offer, access.policy, access.person),
        failed,
        clearing_lines(snapshot, offer.address, manifest, clearing),
        clearing,
        job,
        snapshot.dag_version,
        new_code,
        precedents,
        stable_id(sorted(each.id for each in everything.instances), snapshot.dag_version, new_code),
    )


async def retry(
    context: Context, offer_id: str, user_id: str, fingerprint: str, chosen: Collection[str] | None, reason: str | None
) -> Offer | Refusal:
    if isinstance(plan := await plan_retry(context, offer_id, user_id, chosen, FRESH), Refusal):
        return plan
    if plan.fingerprint != fingerprint:
        return StaleDialog()
    person = plan.access.person
    async with begin(context) as tx:
        offer = await tx.offer(offer_id)
        if refusal := unless_in(offer, [State.FAILED]):
            return refusal
        if offer.attempt_started_at != plan.access.offer.attempt_started_at or await tx.intents(offer):
            return StaleDialog()
        if blocked := await blocker(tx.session, plan.access.policy, offer, tx.now):
            return await record_refusal(tx, offer, person, blocked)
        await tx.move(offer, State.RELEASING)
        intent = tx.intend(offer, plan.job, person, reason)
        intent.clearing, intent.dag_version = plan.clearing, plan.dag_version
        note = plan.new_code and f"Dag {plan.new_code}"
        preview = tuple(map(context.words.line, plan.lines))
        await tx.record(Event.RETRY, offer, person, reason=reason, preview=preview, note=note)
        return offer


def _new_code(offer: Offer, snapshot: RunSnapshot) -> str | None:
    if snapshot.run.bundle_version != offer.preview.bundle_version:
        return f"bundle version {snapshot.run.bundle_version}"
    return f"version {snapshot.dag_version}" if snapshot.dag_version != offer.preview.dag_version else None


def retry_obstruction(offer: Offer, snapshot: RunSnapshot | None) -> Obstructed | None:
    obstacle = (
        snapshot.obstacle(offer.address, offer.manifest_id, owner=release_owner(offer))
        if snapshot
        else obstacles.RunDeleted()
    )
    # The tasks of `rerun` are ancestors, and it was the bot that ran them again.
    if obstacle is None or (offer.rerunning and isinstance(obstacle, obstacles.AncestorRanAgain)):
        return None
    closure = closure_of(obstacle)
    return Obstructed(closure.cause, closure.detail)
