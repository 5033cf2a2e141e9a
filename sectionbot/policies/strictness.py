"""Tells in which keys one policy asks for more than another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from functools import cached_property
from operator import gt, lt
from typing import Any, NamedTuple

from sectionbot.policies.policy import Policy

_MINUTE = timedelta(minutes=1)
_DAY = 24 * 60
_WEEK = 7 * _DAY


class _Measure(NamedTuple):
    of: Callable[[Policy], Hashable]
    asks_more: Callable[[Any, Any], object] = gt


def _has_more(one: frozenset[object], other: frozenset[object]) -> bool:
    return not one <= other


def _places(policy: Policy) -> frozenset[object]:
    return frozenset((frozenset(each.principals), nth) for each in policy.including for nth in range(each.count))


def _closed_minutes(policy: Policy) -> tuple[str | None, int]:
    """Returns the time zone, and one bit for each minute of the week outside the windows."""
    opened = 0
    for window in policy.windows:
        for day in window.days:
            opened |= ((1 << window.length // _MINUTE) - 1) << (day * _DAY + window.start // _MINUTE)
    return policy.timezone, ~(opened | opened >> _WEEK) % (1 << _WEEK) if opened else 0


def _closes_more(one: tuple[str | None, int], other: tuple[str | None, int]) -> int:
    return one[1] & ~other[1] if one[0] == other[0] else one[1]


# Other people are not fewer people, so a list of them is stricter only if it is a part of the other.
MEASURES = {
    "approvals": _Measure(lambda policy: policy.approvals),
    "approvers": _Measure(lambda policy: frozenset(policy.deciders), lt),
    "including": _Measure(_places, _has_more),
    "in_order": _Measure(lambda policy: policy.in_order),
    "delegates": _Measure(lambda policy: frozenset(policy.delegates), lt),
    "self_approval": _Measure(lambda policy: policy.self_approval, lt),
    "require_reason": _Measure(lambda policy: policy.needs_reason),
    "reason_pattern": _Measure(lambda policy: policy.reason_pattern is not None),
    "confirmation": _Measure(lambda policy: policy.confirmation is not None),
    "evidence": _Measure(lambda policy: policy.evidence == "required"),
    "windows": _Measure(_closed_minutes, _closes_more),
    "freezes": _Measure(lambda policy: frozenset((each.start, each.end) for each in policy.freezes), _has_more),
    "expires": _Measure(lambda policy: policy.expires or timedelta.max, lt),
    "supersede": _Measure(lambda policy: ("never", "on_release", "on_offer").index(policy.supersede)),
    "exclusive": _Measure(lambda policy: policy.exclusive),
    "repeat_in_airflow": _Measure(lambda policy: not policy.repeat_in_airflow),
    "break_glass": _Measure(lambda policy: frozenset(policy.break_glass), lt),
    "break_glass_from_host": _Measure(lambda policy: policy.break_glass_from_host, lt),
}


class Strictness:
    """Compares the policies of one file. A set of them is an integer with one bit for each position."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = policies
        self._laxer: dict[tuple[str, Hashable], int] = {}

    def laxer_than(self, policy: Policy) -> dict[str, int]:
        """Gives for each key the policies that ask for less in it."""
        return {key: self._laxer_in(key, measure.of(policy)) for key, measure in MEASURES.items()}

    def _laxer_in(self, key: str, value: Hashable) -> int:
        if (key, value) not in self._laxer:
            self._laxer[key, value] = self._compare(key, value)
        return self._laxer[key, value]

    def _compare(self, key: str, value: Hashable) -> int:
        values, asks_more = self._values[key], MEASURES[key].asks_more
        # Each policy may name other people, so only the lists that hold one of them are looked at.
        person = min(value, default=None) if asks_more is lt and isinstance(value, frozenset) else None
        others = self._lists_with[key, person] if person else values
        return sum(values[other] for other in others if asks_more(value, other))

    @cached_property
    def _lists_with(self) -> dict[tuple[str, object], list[Hashable]]:
        lists = defaultdict(list)
        for key, values in self._values.items():
            for value in values:
                for member in value if isinstance(value, frozenset) else ():
                    lists[key, member].append(value)
        return lists

    @cached_property
    def _values(self) -> dict[str, dict[Hashable, int]]:
        values: dict[str, dict[Hashable, int]] = {key: defaultdict(int) for key in MEASURES}
        for position, policy in enumerate(self._policies):
            for key, measure in MEASURES.items():
                values[key][measure.of(policy)] |= 1 << position
        return values
