"""Finds for each marker of a run its offer, or the reason why it has none."""

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.approvals.inquiry import Finding, Inquiry, Reason
from sectionbot.policies.policy import Target
from sectionbot.sections import states
from sectionbot.sections.reading import is_marker, read_run
from sectionbot.sections.records import address_of
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.tables import Offer

_BY_STATE = {
    states.FAILED: Reason.MARKER_FAILED,
    states.UPSTREAM_FAILED: Reason.MARKER_HELD_UP,
    states.SKIPPED: Reason.MARKER_SKIPPED,
    states.REMOVED: Reason.MARKER_NEVER_RAN,
}


async def trace(inquiry: Inquiry) -> list[Finding | Offer]:
    run, instances = inquiry.run, inquiry.instances
    snapshot = await read_run(inquiry.client, run.dag_id, run.dag_run_id, run=run, instances=instances, advice=False)
    offers = {offer.manifest_id: offer for offer in inquiry.offers}
    markers = sorted(filter(is_marker, instances), key=lambda marker: marker.key)
    return [_trace(inquiry.airflow, snapshot, marker, offers) for marker in markers]


def _trace(airflow: str, snapshot: RunSnapshot, marker: TaskInstance, offers: dict[str, Offer]) -> Finding | Offer:
    address, target = address_of(marker), Target(airflow, marker.dag_id, marker.task_id)
    if manifest := snapshot.offers.get(address):
        if (offer := offers.get(manifest.id)) and (manifest.announce or not offer.quiet):
            return offer
        target = Target(airflow, marker.dag_id, marker.task_id, manifest.subject)
        return Finding(Reason.NOT_READ_YET if manifest.announce else Reason.NOT_ANNOUNCED, target, marker)
    if address in snapshot.unreadable:
        return Finding(Reason.UNREADABLE, target, marker, for_host=snapshot.unreadable[address], any_subject=True)
    unfinished = Reason.MARKER_NEVER_RAN if snapshot.ended else Reason.MARKER_WAITS
    reason = _BY_STATE.get(marker.state or "", unfinished)
    return Finding(reason, target, marker, {"state": marker.state or "none"}, any_subject=True)
