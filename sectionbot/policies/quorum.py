"""Decides whether the approvals so far fill every place that the policy asks for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sectionbot.policies.authors import Authors
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.rules import may_approve

Place = tuple[str, ...]


@dataclass(frozen=True)
class Need:
    count: int
    principals: Place


@dataclass(frozen=True)
class Quorum:
    required: int
    counted: tuple[Person, ...]
    """These voters may still approve. They keep the order given, and some may fill no place."""
    missing: tuple[Need, ...]

    @property
    def met(self) -> bool:
        return not self.missing

    @property
    def filled(self) -> int:
        return self.required - sum(need.count for need in self.missing)


def quorum(policy: Policy, voters: Iterable[Person], authors: Authors) -> Quorum:
    """`voters` are those whose approval stands, as Slack describes them now."""
    distinct = {voter.id: voter for voter in voters}.values()
    counted = tuple(voter for voter in distinct if may_approve(policy, voter, authors) is None)
    missing = Counter(unfilled(places(policy), counted))
    return Quorum(policy.approvals, counted, tuple(Need(count, place) for place, count in missing.items()))


def places(policy: Policy) -> list[Place]:
    reserved = [including.principals for including in policy.including for _ in range(including.count)]
    return reserved + [policy.approvers] * policy.open_places


def unfilled(wanted: Sequence[Place], people: Sequence[Person]) -> list[Place]:
    """Returns the places that stay empty. It uses a maximum matching, so the order of the votes cannot matter."""
    seats: dict[str, Place] = {}

    def fill(place: Place, asked: set[str]) -> bool:
        for person in people:
            if person.id not in asked and person.named_by(place):
                asked.add(person.id)
                if person.id not in seats or fill(seats[person.id], asked):
                    seats[person.id] = place
                    return True
        return False

    return [place for place in wanted if not fill(place, set())]
