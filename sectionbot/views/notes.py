"""Shows what people wrote about an offer: the notes of votes and retries, an override's review, and Offer again."""

from typing import NamedTuple

from sectionbot.approvals.search.background import Background
from sectionbot.policies.people import Person
from sectionbot.store.states import Job, State
from sectionbot.store.tables import Offer, Proposal
from sectionbot.views import ids
from sectionbot.views.blocks import LONGEST_ESCAPE, Block, context, escape, packed, section
from sectionbot.views.commands import Verb, command_button

BY_A_PERSON = (State.REJECTED, State.STOPPED)
READ_ALL = "Read all notes"
SHORT = 200
MOST_ON_A_CARD = 6
LONG = 2500
MOST_IN_A_DIALOG = 12


class Note(NamedTuple):
    person: Person
    occasion: str
    text: str

    def row(self, limit: int) -> str:
        return f"{escape(self.person.name, 80)}{self.occasion}: “{escape(self.text, limit)}”"


def notes_of(offer: Offer, background: Background) -> list[Note]:
    """Returns the oldest first."""
    notes = []
    if (earlier := background.earlier) and earlier.offer.again_by and earlier.reason:
        notes.append(Note(earlier.offer.again_by, ", offering it again", earlier.reason))
    for proposal in offer.proposals:
        for vote in (each for each in proposal.votes if each.reason and not each.breaks_glass):
            notes.append(Note(vote.person, "" if proposal.job is Job.RELEASE else ", retrying", vote.reason or ""))
        if proposal is _overridden(offer) and offer.override_by and offer.override_reason:
            notes.append(Note(offer.override_by, ", breaking glass", offer.override_reason))
    if offer.reviewed_by and background.findings:
        notes.append(Note(offer.reviewed_by, ", reviewing the override", background.findings))
    return notes


def card_notes(offer: Offer, background: Background) -> list[Block]:
    """Shows the latest notes. A button leads to all of them, if any text on the card is cut or left out."""
    notes = notes_of(offer, background)
    rows = [note.row(SHORT) for note in notes[-MOST_ON_A_CARD:]]
    closing = [offer.reason] if offer.reason and offer.shown_state in BY_A_PERSON else []
    if background.earlier and background.earlier.offer.shown_state in BY_A_PERSON:
        closing.append(background.earlier.offer.reason or "")
    if len(notes) > len(rows) or any(_is_cut(text, SHORT) for text in (*(note.text for note in notes), *closing)):
        return [section("\n".join(rows) or "The reason is shortened here.", _read_all(offer))]
    return [context("\n".join(rows))] if rows else []


def dialog_notes(offer: Offer, background: Background) -> list[Block]:
    notes = notes_of(offer, background)
    rows = [note.row(LONG) for note in notes[-MOST_IN_A_DIALOG:]]
    blocks = [section(text) for text in packed(["*Notes so far*", *rows])] if rows else []
    if len(notes) > len(rows) or any(_is_cut(note.text, LONG) for note in notes):
        blocks.append(section("Some notes are shortened or left out here.", _read_all(offer)))
    return blocks


def _overridden(offer: Offer) -> Proposal:
    """Finds the proposal of the latest override. One that has lapsed has no vote left."""
    overridden = (each for each in reversed(offer.proposals) if any(vote.breaks_glass for vote in each.votes))
    return next(overridden, offer.proposal)


def _is_cut(text: str, limit: int) -> bool:
    return escape(text, limit) != escape(text, len(text) * LONGEST_ESCAPE + 1)


def _read_all(offer: Offer) -> Block:
    return command_button(READ_ALL, ids.Request(text=Verb.HISTORY, picked=offer.id))
