"""Refusals that come from an offer's state, beside those that come from the policy."""

from dataclasses import dataclass

from sectionbot.policies.refusals import Refusal
from sectionbot.store.states import Cause, State


@dataclass(frozen=True)
class UnknownOffer(Refusal):
    pass


@dataclass(frozen=True)
class WrongState(Refusal):
    """The offer has moved on since the button was drawn."""

    state: State
    by: str | None
    cause: Cause | None
    detail: str | None


@dataclass(frozen=True)
class Obstructed(Refusal):
    cause: Cause
    detail: str | None


@dataclass(frozen=True)
class StaleDialog(Refusal):
    """What would run is no longer what the dialog showed."""


@dataclass(frozen=True)
class NoVote(Refusal):
    pass


@dataclass(frozen=True)
class NothingToRetry(Refusal):
    pass


@dataclass(frozen=True)
class CodeNotApproved(Refusal):
    """A retry would run a newer Dag version, which this person could not release alone."""


@dataclass(frozen=True)
class NothingToReview(Refusal):
    pass


@dataclass(frozen=True)
class AlreadyOfferedAgain(Refusal):
    pass
