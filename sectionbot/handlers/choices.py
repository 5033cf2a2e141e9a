"""Reads what a voter chose in a submitted dialog."""

from sectionbot.forms.choices import Choices, is_same_preview
from sectionbot.forms.reading import read_values
from sectionbot.handlers.interaction import Mistakes, Submission
from sectionbot.store.tables import Offer
from sectionbot.views.forms import given_in_view, input_mistakes


def chosen_in(submission: Submission, offer: Offer, fingerprint: str) -> Choices | Mistakes | None:
    """Returns None if the dialog showed another preview, whose form may differ. The vote is then refused."""
    if not is_same_preview(fingerprint, offer.preview.fingerprint):
        return None
    values, mistakes = read_values(offer.form, given_in_view(submission.view), offer.proposal.choices.values)
    return Mistakes(input_mistakes(mistakes)) if mistakes else Choices(values)
