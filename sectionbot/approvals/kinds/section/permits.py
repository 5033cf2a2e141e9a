"""A permit lets a failed section be cleared in Airflow for as long as one approver could retry it.

The guard cannot tell a failed task from one that succeeded once it is cleared, so the bot has to vouch for the failure.
This module plans what a permit covers, and `permit_writing` asks the gate and writes it.
"""

from sectionbot.approvals.kinds.section.obstacles import may_repeat, retry_obstacle
from sectionbot.approvals.transaction import Transaction
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.follow_ups import retry_clearing
from sectionbot.sections.progress import Outcome, progress
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.tables import Offer, PermitRow


async def plan_permit(tx: Transaction, offer: Offer, snapshot: RunSnapshot) -> None:
    """The plan comes from the reading that showed the failure, so a quick clear cannot get in before it."""
    if not may_repeat(offer, snapshot):
        clearing = _clearing(offer, snapshot)
        await tx.session.merge(PermitRow(offer_id=offer.id, dag_id=offer.dag_id, clearing=clearing, due_at=tx.now))


async def revise_permit(tx: Transaction, offer: Offer, snapshot: RunSnapshot) -> None:
    """A clear that the guard turns away uses up tries, and a task upstream that runs again outdates the offer."""
    if offer.attempt is None or (row := await tx.session.get(PermitRow, offer.id)) is None:
        return
    now = progress(snapshot, offer.address, snapshot.offers[offer.address], offer.attempt.cleared)
    clearing = _clearing(offer, snapshot)
    if clearing != row.clearing and (now.outcome is Outcome.FAILED or retry_obstacle(offer, snapshot)):
        row.clearing, row.due_at = clearing, tx.now


async def has_permit(tx: Transaction, offer: Offer) -> bool:
    row = await tx.session.get(PermitRow, offer.id)
    return row is not None and row.terms is not None


def _clearing(offer: Offer, snapshot: RunSnapshot) -> Clearing | None:
    if offer.attempt is None or retry_obstacle(offer, snapshot):
        return None
    manifest = snapshot.offers[offer.address]
    # Only the Retry dialog, which names them, may repeat tasks that have succeeded.
    clearing = retry_clearing(snapshot, offer.address, manifest, cleared=offer.attempt.cleared, repeat_hidden=False)
    return clearing if clearing.instances else None
