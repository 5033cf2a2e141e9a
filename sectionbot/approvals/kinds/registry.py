"""The kinds of offer that this version knows."""

from sectionbot.approvals.kinds.interface import Kind
from sectionbot.approvals.kinds.section import kind as section
from sectionbot.store.states import KindName
from sectionbot.store.tables import Offer

KINDS: dict[KindName, Kind] = {KindName.SECTION: section}


def kind_of(offer: Offer) -> Kind:
    return KINDS[offer.kind]
