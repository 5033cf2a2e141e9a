"""The kinds of offer that this version knows."""

from sectionbot.approvals.kinds.answer.kind import AnswerKind
from sectionbot.approvals.kinds.interface import Kind
from sectionbot.approvals.kinds.retry.kind import RetryKind
from sectionbot.approvals.kinds.section.kind import SectionKind
from sectionbot.approvals.kinds.trigger.kind import TriggerKind
from sectionbot.policies.kind_names import KindName
from sectionbot.store.tables import Offer

KINDS: dict[KindName, Kind] = {
    KindName.SECTION: SectionKind(),
    KindName.TRIGGER: TriggerKind(),
    KindName.RETRY: RetryKind(),
    KindName.ANSWER: AnswerKind(),
}


def kind_of(offer: Offer) -> Kind:
    return KINDS[offer.kind]
