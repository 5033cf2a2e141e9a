"""Finds valid policies that can never match or never be met. It reports only what is certain offline."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sectionbot.policies.people import Person, is_group
from sectionbot.policies.policy import Policy, matches_any
from sectionbot.policies.quorum import places, unfilled
from sectionbot.text import normalised

_CHARACTER_SET = re.compile(r"\[!?.[^\]]*\]")
_AIRFLOW_ID_PATTERN = re.compile(r"[\w.*?-]+")


@dataclass(frozen=True)
class Shadowed:
    policy: str
    by: tuple[str, ...]


@dataclass(frozen=True)
class MatchesNothing:
    policy: str
    key: str
    pattern: str


@dataclass(frozen=True)
class TooFewPeople:
    policy: str
    approvals: int
    possible: int


Finding = Shadowed | MatchesNothing | TooFewPeople


def findings(policies: Sequence[Policy], airflows: Collection[str]) -> Iterator[Finding]:
    for position, policy in enumerate(policies):
        yield from _dead_patterns(policy, airflows)
        yield from _shadowed(policy, policies[:position])
        yield from _unmeetable(policy)


def _dead_patterns(policy: Policy, airflows: Collection[str]) -> Iterator[Finding]:
    for key, patterns in (("dags", policy.dags), ("sections", policy.sections)):
        for pattern in patterns:
            if not _AIRFLOW_ID_PATTERN.fullmatch(_CHARACTER_SET.sub("?", pattern)):
                yield MatchesNothing(policy.name, key, pattern)
    for pattern in policy.airflows:
        if pattern != "*" and not any(matches_any(name, [pattern]) for name in airflows):
            yield MatchesNothing(policy.name, "airflows", pattern)


def _shadowed(policy: Policy, earlier: Sequence[Policy]) -> Iterator[Finding]:
    """A policy is shadowed if each combination of its patterns is covered by some earlier policy."""
    coverers = {frozenset(range(len(earlier)))}
    for key in ("dags", "sections", "subjects", "airflows", "actions"):
        coverers = {
            frozenset(index for index in candidates if _covered(pattern, getattr(earlier[index], key)))
            for candidates in coverers
            for pattern in getattr(policy, key) or [None]
        }
        if not all(coverers):
            return
    yield Shadowed(policy.name, tuple(earlier[index].name for index in sorted(set(map(min, coverers)))))


def _covered(pattern: str | None, by: Sequence[str] | None) -> bool:
    if by is None or pattern is None:
        return by is None
    if not _has(pattern, "*?["):
        return matches_any(pattern, by)
    # Only a "*" in another pattern is sure to cover a wildcard in this one.
    as_text = _CHARACTER_SET.sub("?", pattern)
    same = normalised(pattern) in map(normalised, by)
    return same or matches_any(as_text, [other for other in by if not _has(other, "?[")])


def _has(pattern: str, wildcards: str) -> bool:
    return any(wildcard in pattern for wildcard in wildcards)


def _unmeetable(policy: Policy) -> Iterator[Finding]:
    # A group may hold anyone, and any number of them, so only the places without one can run short.
    named_places = [place for place in places(policy) if not any(map(is_group, place))]
    people = [Person(principal, principal) for principal in policy.deciders]
    if short := len(unfilled(named_places, people)):
        yield TooFewPeople(policy.name, policy.approvals, policy.approvals - short)
