"""Draws the last dialog that a person sees, which says where the offer stands and links to its card."""

from sectionbot.store.tables import Offer
from sectionbot.views.blocks import Block, link, modal, section
from sectionbot.views.card import state_line
from sectionbot.views.dialogs import TITLE
from sectionbot.views.offer import AirflowLinks, heading


def closing_dialog(text: str, offer: Offer, card_url: str | None, links: AirflowLinks) -> Block:
    coming = ["A fresh offer is on its way."] if offer.again_by and not offer.has_successor else []
    state = section("\n".join([state_line(offer), *coming]))
    return modal(TITLE, [section(text), section(heading(offer, links)), state, *card_link(card_url)])


def card_link(url: str | None) -> list[Block]:
    return [section(link(url, "Open the card"))] if url else []
