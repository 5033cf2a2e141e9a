"""What happens in Airflow after an offer was decided: progress, the outcome, and anything irregular."""

from itertools import groupby

import structlog

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.approvals.context import release_owner
from sectionbot.approvals.jobs.late_clears import cleared_late
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.obstruction import closure_of, names_of
from sectionbot.approvals.transaction import Transaction
from sectionbot.audit.entry import Event
from sectionbot.sections import states
from sectionbot.sections.follow_ups import rerun_clearing
from sectionbot.sections.irregularities import IrregularityKind, irregularities
from sectionbot.sections.manifest import Manifest
from sectionbot.sections.progress import Outcome, Progress, progress
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import LIVE, Cause, Job, State, Topic
from sectionbot.store.tables import Offer

_CAUSES = {
    IrregularityKind.EXECUTED_UNRELEASED: Cause.RAN_UNRELEASED,
    IrregularityKind.MARKED_SUCCESSFUL: Cause.MARKED_SUCCESSFUL,
    IrregularityKind.RAN_AGAIN: Cause.RAN_AGAIN,
}
log = structlog.get_logger()


def manifest_of(offer: Offer, snapshot: RunSnapshot) -> Manifest | None:
    return snapshot.manifest(offer.address, offer.manifest_id)


def still_active(offer: Offer, snapshot: RunSnapshot) -> list[TaskInstance]:
    """The section's instances that are at work. It needs no manifest, which the marker may have lost."""
    section = set(offer.preview.admitted)
    cleared = {key for key in (offer.cleared or offer.preview.clearing).keys if key[0] in section}
    return [
        each
        for each in snapshot.instances
        if each.state and each.state not in states.FINISHED and not cleared.isdisjoint({each.key, (each.task_id, -1)})
    ]


async def follow(tx: Transaction, offer: Offer, snapshot: RunSnapshot) -> None:
    manifest = manifest_of(offer, snapshot)
    if manifest is None:
        obstacle = snapshot.obstacle(offer.address, offer.manifest_id)
        # The marker has locked the section again, but a task that had started goes on, and can be stopped.
        if offer.state is State.RUNNING and obstacle and not offer.stop_by and not still_active(offer, snapshot):
            await tx.close(offer, *closure_of(obstacle))
        await tx.wound_down(offer)
        await _report_no_fresh_offer(tx, offer, snapshot)
    elif offer.cleared and (offer.state is State.RUNNING or offer.winding_down):
        now = progress(snapshot, offer.address, manifest, offer.cleared)
        if now != offer.progress:
            offer.progress = now
            await tx.touch(offer, urgent=False)
        if now.outcome and offer.winding_down:
            await tx.wound_down(offer)
        elif now.outcome and not offer.stop_by:
            await _finish(tx, offer, snapshot, manifest, now)


async def _finish(tx: Transaction, offer: Offer, snapshot: RunSnapshot, manifest: Manifest, end: Progress) -> None:
    rerun_is_due = end.outcome is Outcome.SUCCEEDED and not offer.rerunning
    if rerun_is_due and (clearing := rerun_clearing(snapshot, offer.address, manifest)):
        await tx.move(offer, State.RELEASING)
        intent = tx.intend(offer, Job.RERUN, offer.decided_by, offer.reason)
        intent.clearing, intent.dag_version = clearing, offer.preview.dag_version
        return
    await tx.move(offer, State(str(end.outcome)))
    await tx.record(Event.OUTCOME, offer, outcome=end.outcome, note=names_of(end.failed) or None)
    log.info("A section ended", offer=offer.id, outcome=end.outcome)
    if end.outcome is not Outcome.SUCCEEDED:
        topic = Topic.FAILED if end.outcome is Outcome.FAILED else Topic.NOT_RUN
        releaser = [offer.decided_by.id] if offer.decided_by else []
        await tx.notify(topic, offer.attempt_started_at, offer=offer, mentions=releaser, tasks=names_of(end.failed))


async def _report_no_fresh_offer(tx: Transaction, offer: Offer, snapshot: RunSnapshot) -> None:
    """Offer again can end with the marker skipped or failed."""
    marker = snapshot.marker(offer.address)
    ended_badly = marker and marker.state in states.FINISHED and marker.state != states.SUCCESS
    if offer.again_by and marker and ended_badly and not await tx.intents(offer):
        facts = {"job": Job.AGAIN, "cause": Cause.MARKER_NOT_SUCCESSFUL, "detail": str(marker.state)}
        await tx.notify(Topic.NOT_DONE, marker.id, offer=offer, channel=None, mentions=[offer.again_by.id], **facts)


async def report_irregularities(tx: Transaction, offer: Offer, snapshot: RunSnapshot) -> None:
    if (manifest := manifest_of(offer, snapshot)) is None:
        return
    if late := cleared_late(offer, snapshot.instances):
        offer.reported = (*offer.reported, *(each.id for each in late))
        await _report(tx, offer, late[0].id, Cause.LATE_CLEAR, names_of(late))
    release = snapshot.releases.get(offer.address)
    if release and offer.released_at is None:
        if release.owner != release_owner(offer) or snapshot.was_cleared(offer.address):
            await _report(tx, offer, release.owner, Cause.RELEASED_ELSEWHERE, release.owner)
        elif not await tx.intents(offer):
            tx.intend(offer, Job.LOCK)
        return
    settled = offer.progress if offer.progress and offer.progress.outcome else None
    if offer.state in LIVE or (offer.released_at and not settled):
        return
    found = sorted(irregularities(snapshot, offer.address, manifest, settled=settled), key=lambda each: each.kind)
    for kind, group in groupby(found, key=lambda each: each.kind):
        if fresh := [each.instance for each in group if each.instance.id not in offer.reported]:
            await _report(tx, offer, fresh[0].id, _CAUSES[kind], names_of(fresh))
            offer.reported = (*offer.reported, *(instance.id for instance in fresh))


async def _report(tx: Transaction, offer: Offer, key: str, cause: Cause, detail: str) -> None:
    await announce(tx, offer, even_if_quiet=True)
    if not await tx.notify(Topic.IRREGULARITY, key, offer=offer, cause=cause, detail=detail):
        return
    log.warning("A section went around the bot", offer=offer.id, cause=cause, detail=detail)
    # The first one closes an open offer, which puts it on the card and in the audit log.
    if offer.state is not State.BYPASSED or offer.changed_at != tx.now:
        offer.irregularity = cause, detail
        await tx.touch(offer)
        await tx.record(Event.IRREGULARITY, offer, note=tx.context.words.cause(cause, detail))
