"""Reads what a voter chose in a submitted dialog."""

from sectionbot.forms.choices import Choices, is_same_preview
from sectionbot.forms.reading import read_values
from sectionbot.handlers.interaction import Mistakes, Submission
from sectionbot.store.tables import Offer
from sectionbot.views import ids
from sectionbot.views.forms import given_in_view, input_mistakes


def chosen_in(submission: Submission, offer: Offer, fingerprint: str) -> Choices | Mistakes | None:
    """Returns None if the dialog showed another preview, whose form may differ. The vote is then refused."""
    if not is_same_preview(fingerprint, offer.preview.fingerprint):
        return None
    values, not_before = offer.proposal.choices.values, offer.proposal.choices.not_before
    if submission.has(ids.NOT_BEFORE):
        not_before = None if submission.chosen(ids.NO_TIME) else submission.time(ids.NOT_BEFORE)
    if not offer.takes_values:
        return Choices(values, not_before)
    values, mistakes = read_values(offer.form, given_in_view(submission.view), values)
    return Mistakes(input_mistakes(mistakes)) if mistakes else Choices(values, not_before)
