"""Finds the view of each kind of offer."""

from sectionbot.policies.kind_names import KindName
from sectionbot.store.tables import Offer
from sectionbot.views.kinds.answer import AnswerView
from sectionbot.views.kinds.interface import KindView
from sectionbot.views.kinds.retry import RetryView
from sectionbot.views.kinds.section import SectionView
from sectionbot.views.kinds.trigger import TriggerView

_VIEWS: dict[KindName, KindView] = {
    KindName.SECTION: SectionView(),
    KindName.TRIGGER: TriggerView(),
    KindName.RETRY: RetryView(),
    KindName.ANSWER: AnswerView(),
}


def view_of(kind: KindName) -> KindView:
    return _VIEWS[kind]


def word_preview(offer: Offer) -> list[str]:
    return view_of(offer.kind).plain_lines(offer)
