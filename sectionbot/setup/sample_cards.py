"""Draws the cards of made-up offers with the code that draws the real ones. Nothing here is stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sectionbot.airflow_client.links import Links
from sectionbot.approvals.admitting import preview_without_tasks
from sectionbot.approvals.judging.facts import facts_of
from sectionbot.approvals.judging.status import Status
from sectionbot.approvals.kinds.answer.facts import Question
from sectionbot.approvals.kinds.trigger.facts import TriggerFacts
from sectionbot.approvals.lifecycle import Change, advance
from sectionbot.approvals.search.background import Background
from sectionbot.approvals.search.figures import Figures
from sectionbot.approvals.search.summaries import Batch
from sectionbot.forms.choices import Choices
from sectionbot.policies.authors import Authors
from sectionbot.policies.gate import judge
from sectionbot.policies.kind_names import KindName
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.sections.instances import Instance
from sectionbot.sections.preview import Line
from sectionbot.sections.tables import Table
from sectionbot.store.states import State
from sectionbot.store.tables import Offer, Proposal
from sectionbot.views.blocks import Message
from sectionbot.views.card import CardExtras, card
from sectionbot.views.offer import AirflowLinks
from sectionbot.views.summary import summary_card

_DAG, _RUN = "example_dag", "example_run"
_LINKS = AirflowLinks({"example": Links("https://airflow.example.com")})
_POLICY = Policy(name="example", dags=("*",), channel="#example", approvers=("@example",))
_PERSON = Person("host:example", "Example Person")
_TABLE = Table(("Account", "Debit", "Credit"), (("Cash", "1,204.50", ""), ("Revenue", "", "1,204.50")))


@dataclass(frozen=True)
class Sample:
    name: str
    waiting: Message
    decided: Message


def samples() -> Iterator[Sample]:
    now = datetime.now(UTC)
    extras = CardExtras(_LINKS, now)
    for kind, (name, tables, columns) in _examples(now).items():
        background = Background(figures=Figures(tables))
        offers = _offer(kind, now, **columns), _starting(_offer(kind, now, **columns))
        yield Sample(name, *(card(_status(offer), extras, background) for offer in offers))
    oldest = _status(_offer(KindName.SECTION, now, label="Example section"))
    counts = {State.WAITING: 12}, {State.WAITING: 9, State.RUNNING: 1, State.SUCCEEDED: 2}
    batches = (Batch("example", each, oldest, oldest.offer, oldest.offer, [], 0, 1) for each in counts)
    yield Sample("a backfill", *(summary_card(batch, extras) for batch in batches))


def _examples(now: datetime) -> dict[KindName, tuple[str, dict[str, Table], dict[str, Any]]]:
    """Gives for each kind its name, its tables and the columns in which it differs."""
    details = {"Build": "v1.2.3", "Change": "https://example.com/change/7", "Balance": _TABLE.summary}
    section = {"label": "Example section", "details": details, "table_hashes": {"Balance": _TABLE.sha256}}
    question = Question(key="", instance_id="", asked_at=now, body="Refund **120 EUR**?", options=("Refund", "Decline"))
    failed = Instance(task_id="deploy", id="", label="deploy")
    return {
        KindName.SECTION: ("a section", {"Balance": _TABLE}, section),
        KindName.ANSWER: ("a request", {}, {"label": "Example request", "facts": question.model_dump(mode="json")}),
        KindName.TRIGGER: (
            "a trigger",
            {},
            {"label": "Example trigger", "facts": TriggerFacts(requester=_PERSON).model_dump(mode="json")},
        ),
        KindName.RETRY: ("a failed run", {}, {"label": "Example failed run", "failed": (failed,)}),
    }


def _offer(kind: KindName, now: datetime, failed: tuple[Instance, ...] = (), **columns: Any) -> Offer:
    lines = Line(task_id="deploy"), Line(task_id="smoke_test")
    preview = preview_without_tasks(_DAG, _RUN).model_copy(update={"lines": lines, "failed_tasks": failed})
    return Offer(
        id="example",
        kind=kind,
        state=State.WAITING,
        airflow="example",
        dag_id=_DAG,
        run_id=_RUN,
        task_id="example_task",
        map_index=-1,
        run_after=now,
        offered_at=now,
        changed_at=now,
        expires_at=now + timedelta(days=1),
        proposals=[Proposal(preview=preview, choices=Choices(), created_at=now, votes=[])],
        attempts=[],
        **({"details": {}, "table_hashes": {}, "facts": {}} | columns),
    )


def _starting(offer: Offer) -> Offer:
    for change in (Change.APPROVE, Change.BEGIN):
        advance(offer, change)
    return offer


def _status(offer: Offer) -> Status:
    facts = facts_of(_POLICY, offer, offer.proposal, Authors(), offer.offered_at, (), (), ())
    return Status(offer, _POLICY, judge(facts), facts)
