"""Finds where the earlier policies of a file take offers that a later one names."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_

from sectionbot.policies.kind_names import KindName
from sectionbot.policies.patterns import PatternIndex, common_name, common_names, matches_any, positions, surely_covered
from sectionbot.policies.policy import Policy, Selector, Target
from sectionbot.policies.strictness import Strictness

_ANY = ("*",)
_OPEN_ENDED = ("dags", "sections", "subjects")
_KEYS = ("actions", "airflows", *_OPEN_ENDED)


@dataclass(frozen=True)
class Shadowed:
    policy: str
    by: tuple[str, ...]


@dataclass(frozen=True)
class PartlyShadowed:
    policy: str
    by: str
    stricter_in: tuple[str, ...]
    example: Target
    """The earlier policy decides this. Its section and Airflow are empty where any would do."""
    is_exception: bool = False
    """The earlier policy names only a part of what this one does, so their order is the only one that makes sense."""


class Shadows:
    """Takes the policies of one file. A set of them is an integer with one bit for each position."""

    def __init__(self, policies: Sequence[Policy], airflows: Collection[str]) -> None:
        self._policies = policies
        self._airflows = airflows
        self._selectors = [policy.selector._replace(dags=policy.named_dags) for policy in policies]
        lists = {key: [getattr(selector, key) or _ANY for selector in self._selectors] for key in _KEYS}
        self._indexes = {key: PatternIndex(each) for key, each in lists.items()}
        near = [map(self._indexes[key].near, each) for key, each in lists.items()]
        self._earlier = [reduce(and_, bits, (1 << at) - 1) for at, bits in enumerate(zip(*near, strict=True))]
        self._strictness = Strictness(policies)
        self._exceptions = 0

    def on(self, position: int) -> Iterator[Shadowed | PartlyShadowed]:
        if not self._earlier[position]:
            return
        if by := self._coverers(position):
            yield Shadowed(self._policies[position].own_name, tuple(self._policies[each].own_name for each in by))
        else:
            yield from self._laxer_before(position)

    def _coverers(self, position: int) -> list[int]:
        """A policy is shadowed if each combination of its patterns is covered by some earlier policy."""
        own = self._selectors[position]
        coverers = {frozenset(positions(self._may_cover(position) & self._earlier[position]))}
        for key in ("dags", "subjects", "sections", "airflows", "actions"):
            coverers = {
                frozenset(each for each in candidates if _covered(pattern, getattr(self._selectors[each], key)))
                for candidates in coverers
                for pattern in getattr(own, key) or [None]
            }
            if not all(coverers):
                return []
        return sorted(set(map(min, coverers)))

    def _may_cover(self, position: int) -> int:
        own = self._selectors[position]
        return reduce(and_, (self._indexes[key].may_cover(getattr(own, key) or _ANY) for key in _OPEN_ENDED))

    def _is_within(self, earlier: int, later: int) -> bool:
        one, other = self._selectors[earlier], self._selectors[later]
        return bool(self._may_cover(earlier) >> later & 1) and all(
            _covered(pattern, getattr(other, key))
            for key in (*_OPEN_ENDED, "airflows")
            for pattern in getattr(one, key) or [None]
        )

    def _laxer_before(self, position: int) -> Iterator[PartlyShadowed]:
        """Reports each exception once, and for each policy only the first mistake."""
        laxer = self._strictness.laxer_than(self._policies[position])
        for earlier in positions(reduce(or_, laxer.values()) & self._earlier[position]):
            is_exception = self._is_within(earlier, position)
            if is_exception and self._exceptions >> earlier & 1:
                continue
            if example := self._example(earlier, position):
                keys = tuple(key for key, bits in laxer.items() if bits >> earlier & 1)
                names = self._policies[position].own_name, self._policies[earlier].own_name
                yield PartlyShadowed(*names, keys, example, is_exception)
                if not is_exception:
                    return
                self._exceptions |= 1 << earlier

    def _example(self, earlier: int, later: int) -> Target | None:
        """Finds an offer that both policies match, and that nothing takes before the earlier one."""
        share, both = self._policies[later].share, [self._selectors[earlier], self._selectors[later]]
        wanted = {key: [patterns for each in both if (patterns := getattr(each, key))] for key in _KEYS}
        wanted["dags"].append(share.given)
        if not all(common_name(*lists) for lists in wanted.values() if lists):
            return None
        rivals = [self._selectors[each] for each in positions(self._earlier[earlier] & self._earlier[later])]
        rivals.append(Selector(share.withheld, _ANY, None, _ANY, tuple(KindName)))
        if (names := self._names(wanted, rivals, _KEYS)) is None:
            return None
        action, airflow, dag_id, section, subject = (name or "" for name in names)
        airflow = airflow if any(each.airflows != _ANY for each in (*both, *rivals)) else ""
        section = section if any(each.sections != _ANY for each in (*both, *rivals)) else ""
        return Target(airflow, dag_id, section, subject or None, KindName(action))

    def _names(
        self, wanted: dict[str, list[tuple[str, ...]]], rivals: Sequence[Selector], keys: Sequence[str]
    ) -> list[str | None] | None:
        """Chooses a name for each key, so that every rival fails on at least one."""
        if not keys:
            return None if rivals else []
        tried = set()
        for name, left in self._choices(keys[0], wanted[keys[0]], [getattr(each, keys[0]) for each in rivals]):
            if left not in tried:
                tried.add(left)
                if (rest := self._names(wanted, [rivals[each] for each in left], keys[1:])) is not None:
                    return [name, *rest]
        return None

    def _choices(
        self, key: str, wanted: Sequence[tuple[str, ...]], theirs: Sequence[tuple[str, ...] | None]
    ) -> Iterator[tuple[str | None, frozenset[int]]]:
        """Yields the names that fit `wanted`, each with the rivals that it fits too."""
        lists = [_ANY if patterns is None else patterns for patterns in theirs]
        if not wanted:
            yield None, frozenset(index for index, patterns in enumerate(theirs) if patterns is None)
        elif key in ("actions", "airflows"):
            for name in KindName if key == "actions" else self._airflows:
                if all(matches_any(name, patterns) for patterns in wanted):
                    yield name, frozenset(index for index, patterns in enumerate(lists) if matches_any(name, patterns))
        else:
            yield from common_names(wanted, lists)


def _covered(pattern: str | None, by: Sequence[str] | None) -> bool:
    return by is None or (pattern is not None and surely_covered(pattern, by))
