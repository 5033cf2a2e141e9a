"""What a kind of offer must provide. Votes, the gate, cards and the audit log are the same for all kinds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.approvals.attempts.late_clears import Landing
from sectionbot.approvals.attempts.work import Work
from sectionbot.approvals.context import Context
from sectionbot.policies.refusals import Refusal
from sectionbot.sections.instances import Instance
from sectionbot.sections.preview import Preview
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.states import Job
from sectionbot.store.tables import Offer


class Commits(NamedTuple):
    own: str
    newest: str
    new_tasks: tuple[str, ...]
    """Airflow adds these to the run when it moves to the newest commit."""


@dataclass(frozen=True)
class RetryChoice:
    instance_ids: Collection[str] | None = None
    """The Airflow ids of the failed instances to retry. None means all of them."""
    newest_code: bool = False


@dataclass(frozen=True)
class RetryOption:
    """What a retry would run. `offer` is as the same reading left it."""

    offer: Offer
    job: Job
    preview: Preview
    failed: Sequence[Instance]
    """All the failed instances, whichever were chosen."""
    source: str | None
    fingerprint_of_all: str
    """The dialog shows a retry of all the failures, whichever of them the person then chooses."""


class Kind(Protocol):
    async def find(self, context: Context, key: RunKey, *, quiet: bool) -> bool:
        """Stores the offers of a run, and returns whether it has any. With `quiet`, new ones get no card."""

    async def refresh(self, context: Context, offer: Offer, *, before_start: bool) -> Offer:
        """Reads the proposal afresh, follows the attempt, and returns the offer as it then stands.

        `before_start` leaves out what is only advice, and trusts no cache.
        """

    async def plan_retry(self, context: Context, offer: Offer, choice: RetryChoice) -> RetryOption | Refusal: ...

    async def plan_again(self, context: Context, offer: Offer) -> Commits | Refusal | None:
        """Says why Offer again would make no offer, or else to which newer commit it could move the run."""

    def failure_tasks(self, offer: Offer) -> list[str]:
        """Names the tasks, such as a rollback, that a stop sets off as a failure would."""

    async def start(self, work: Work, *, protect_running: bool) -> None:
        """Makes the writes for a proposal that the gate has let through."""

    async def check_landing(self, work: Work) -> tuple[Landing, Sequence[TaskInstance]]:
        """Tells whether writes that were cut off took effect. If they did not, it undoes what they left."""

    async def follow_up(self, work: Work) -> None:
        """Carries out an intent that needs no votes, such as a stop."""
