"""Posts new evidence under the card."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from sectionbot.approvals.transaction import Transaction, stable_id
from sectionbot.policies.evidence import EvidenceFile
from sectionbot.policies.people import Person
from sectionbot.store.states import Topic
from sectionbot.store.tables import Notice, Offer

_FILES: TypeAdapter[Sequence[EvidenceFile]] = TypeAdapter(Sequence[EvidenceFile])


async def share_evidence(tx: Transaction, offer: Offer, person: Person, files: Sequence[EvidenceFile]) -> None:
    """Slack lets other people open an uploaded file only once its link has been posted where they can read it."""
    if files:
        # The offers of a summary card get the same files, and one reply speaks for all of them.
        notice_id = stable_id(Topic.EVIDENCE, offer.card_id, [each.link for each in files])
        facts = {"name": person.name, "person": person.id, "files": _FILES.dump_json(files).decode()}
        await tx.notify_once(notice_id, Topic.EVIDENCE, offer, (), facts)


def shared_files(notice: Notice) -> Sequence[EvidenceFile]:
    return _FILES.validate_json(notice.facts["files"])
