"""The words and blocks of a request for a new run."""

from collections.abc import Mapping
from typing import ClassVar

from sectionbot.approvals.decisions.actions import Action
from sectionbot.approvals.kinds.trigger.facts import TriggerFacts
from sectionbot.audit.entry import Event
from sectionbot.store.states import Cause, Job, State
from sectionbot.store.tables import Offer
from sectionbot.views.blocks import Block, escape, packed, quoted, section
from sectionbot.views.kinds.run import WARNING_ON_A_CARD, RunView
from sectionbot.views.offer import AirflowLinks
from sectionbot.views.people import who
from sectionbot.views.preview import warning_rows


class TriggerView(RunView):
    start = "Trigger"
    happens = "the run starts"
    started = "Triggered"
    states: ClassVar[Mapping[State, str]] = {State.BYPASSED: "Already in Airflow"}
    causes: ClassVar[Mapping[Cause, str]] = {
        **RunView.causes,
        Cause.RUN_DELETED: "The run or its Dag was deleted in Airflow.",
    }
    events: ClassVar[Mapping[Event, str]] = {Event.OFFER: "Requested"}
    effects: ClassVar[Mapping[Action, str]] = {
        **RunView.effects,
        Action.REJECT: "This closes the request, and no run starts.",
    }
    jobs: ClassVar[Mapping[Job, str]] = {Job.RELEASE: "The trigger"}

    def card_blocks(self, offer: Offer, links: AirflowLinks) -> list[Block]:
        if offer.attempts:
            return super().card_blocks(offer, links)
        return [section("\n".join([_request_row(offer), *warning_rows(offer.preview, WARNING_ON_A_CARD)]))]

    def dialog_pages(self, offer: Offer, links: AirflowLinks) -> list[list[Block]]:
        if offer.attempts:
            return super().dialog_pages(offer, links)
        facts = TriggerFacts.of(offer)
        rows = [
            "*This starts a new run of the whole Dag.*",
            *quoted(f"Requested by {who(facts.requester)}", facts.reason),
        ]
        return [[section(text) for text in packed(rows)]]

    def outcome_rows(self, offer: Offer, links: AirflowLinks) -> list[str]:
        asked_alone = [each.id for each in offer.proposals[0].approvers] == [TriggerFacts.of(offer).requester.id]
        return [*super().outcome_rows(offer, links), *([] if asked_alone else [_request_row(offer)])]

    def plain_lines(self, offer: Offer) -> list[str]:
        return super().plain_lines(offer) or [f"a new run of {offer.dag_id}"]


def _request_row(offer: Offer) -> str:
    facts = TriggerFacts.of(offer)
    return f"Requested by {who(facts.requester)}" + (f": “{escape(facts.reason, 700)}”" if facts.reason else ".")
