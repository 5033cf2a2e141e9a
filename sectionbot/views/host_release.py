"""Words an offer for `sectionbot release`."""

from collections.abc import Mapping

from sectionbot.forms.choices import Choices
from sectionbot.sections.wording import word_warning
from sectionbot.store.states import State
from sectionbot.store.tables import Offer
from sectionbot.views.causes import state_name, word_cause
from sectionbot.views.kinds.registry import view_of
from sectionbot.views.offer import title
from sectionbot.views.terminal import printable

STILL_PENDING = "The override is stored, and {} once the bot can go ahead. Do not do that by other means."


def offer_text(offer: Offer, choices: Choices) -> str:
    rows = [
        title(offer),
        f"{offer.airflow} · {offer.dag_id} · {offer.run_id}",
        *(f"{name}: {value}" for name, value in offer.details.items()),
        *([f"`sectionbot show {offer.id}` prints the rows."] if offer.table_hashes else []),
        *(f"Failed in this run: {instance.label}" for instance in offer.preview.failed_tasks),
        *map(word_warning, offer.preview.warnings),
        *([f"Commit: {offer.preview.bundle_version}"] if offer.preview.bundle_version else []),
        "Will run:",
        *(f"- {line}" for line in view_of(offer.kind).plain_lines(offer)),
        *(["With these values:"] if choices.values else []),
        *(f"- {label}: {text}" for label, text in offer.form.words(choices.values)),
    ]
    if offer.votes and choices != offer.proposal.choices:
        rows.append(f"This change voids the approvals of {', '.join(vote.person.name for vote in offer.votes)}.")
    return "\n".join(map(printable, rows))


def value_mistakes_text(mistakes: Mapping[str, str]) -> str:
    rows = ["Nothing was done. Give each value as --value NAME=VALUE.", *map(": ".join, mistakes.items())]
    return "\n".join(map(printable, rows))


def state_text(offer: Offer) -> str:
    why = f" {word_cause(offer.cause, offer.cause_detail, offer.kind)}" if offer.cause else ""
    is_pending = offer.state in (State.APPROVED, State.RELEASING)
    pending = f" {STILL_PENDING.format(view_of(offer.kind).happens)}" if is_pending else ""
    return printable(f"{state_name(offer)}.{why}{pending}")
