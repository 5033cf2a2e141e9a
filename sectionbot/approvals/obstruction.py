"""What the state of a run in Airflow means for an offer that has not been released."""

from collections.abc import Sequence
from typing import NamedTuple

from sectionbot.sections import obstacles
from sectionbot.sections.instances import Instance
from sectionbot.sections.irregularities import irregularities
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import Cause, State
from sectionbot.store.tables import Offer
from sectionbot.text import listed


class Closure(NamedTuple):
    state: State
    cause: Cause
    detail: str | None = None


def closure_of(obstacle: obstacles.Obstacle) -> Closure:
    match obstacle:
        case obstacles.MarkerNotSuccessful(state):
            return Closure(State.OUTDATED, Cause.MARKER_NOT_SUCCESSFUL, state)
        case obstacles.MarkerExecutedAgain():
            return Closure(State.OUTDATED, Cause.MARKER_RAN_AGAIN)
        case obstacles.AncestorRanAgain(task_ids):
            return Closure(State.OUTDATED, Cause.ANCESTOR_RAN_AGAIN, listed(task_ids))
        case obstacles.AlreadyReleased(owner):
            return Closure(State.BYPASSED, Cause.RELEASED_ELSEWHERE, owner)
    return Closure(State.OUTDATED, Cause.RUN_DELETED)


def ran_unreleased(offer: Offer, snapshot: RunSnapshot) -> Closure | None:
    """A release would run these tasks a second time."""
    found = irregularities(snapshot, offer.address, snapshot.offers[offer.address])
    return Closure(State.BYPASSED, Cause.RAN_UNRELEASED, names_of([each.instance for each in found])) if found else None


def names_of(instances: Sequence[Instance]) -> str:
    return listed([instance.label for instance in instances])
