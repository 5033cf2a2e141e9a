"""Holds a Dag's tasks and edges as plain values. Tasks load this module, so it uses the standard library only."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from heapq import heapify, heappop, heappush

Neighbours = Callable[[str], Iterable[str]]


def reachable(starts: Iterable[str], neighbours: Neighbours, *, stop_before: Collection[str] = ()) -> set[str]:
    """Returns the tasks that are one or more steps from `starts`. No path goes through a task in `stop_before`."""
    found: set[str] = set()
    frontier = list(starts)
    while frontier:
        for task_id in neighbours(frontier.pop()):
            if task_id not in found and task_id not in stop_before:
                found.add(task_id)
                frontier.append(task_id)
    return found


@dataclass(frozen=True)
class Bounds:
    """The arguments of a marker that say where its section ends."""

    children_only: bool = False
    until: tuple[str, ...] = ()

    def section(self, marker: str, downstream: Neighbours, teardowns: Collection[str]) -> frozenset[str]:
        """Returns the tasks that `marker` controls. Teardowns are never held back, but the tasks after them are."""
        until = set(self.until)
        if self.children_only:
            return frozenset(downstream(marker)).difference(until, teardowns)
        return frozenset(reachable([marker], downstream, stop_before=until)).difference(teardowns)


@dataclass(frozen=True)
class Node:
    """One task. A marker is a node with `bounds`."""

    task_id: str
    upstream: tuple[str, ...] = ()
    trigger_rule: str = "all_success"
    bounds: Bounds | None = None
    groups: tuple[str, ...] = ()  # the ids of the task groups around it, outermost first
    mapped: bool = False  # It is mapped by its own expand(), or by a mapped group.
    mapped_group: str | None = None
    width: int | None = None  # the number of a mapped task's instances, if the marker could tell
    width_from: tuple[str, ...] = ()  # the tasks whose output it is mapped over
    setup: bool = False
    teardown: bool = False
    empty: bool = False  # Airflow marks it successful without executing it
    retries: int = 0
    depends_on_past: bool = False
    loop: str | None = None  # the id of the loop around it
    max_passes: int | None = None  # set only on a loop's gate, the task with which Airflow ends each pass

    @property
    def is_in_inner_group(self) -> bool:
        """Whether the task's group lies inside a mapped group or a loop.

        Airflow 3.4.1 damages its cached copy of the Dag when a write reaches such a task by task id, even in a dry
        run. It then answers 500 for that Dag, so these writes must go by an instance's id or region.
        """
        return not {self.mapped_group, self.loop}.isdisjoint(self.groups[:-1])


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]

    def __getitem__(self, task_id: str) -> Node:
        return self._by_id[task_id]

    def __contains__(self, task_id: object) -> bool:
        return task_id in self._by_id

    def upstream(self, task_id: str) -> tuple[str, ...]:
        return self._by_id[task_id].upstream

    def downstream(self, task_id: str) -> list[str]:
        return self._downstream[task_id]

    def ancestors(self, *task_ids: str) -> set[str]:
        return reachable(task_ids, self.upstream)

    def descendants(self, *task_ids: str) -> set[str]:
        return reachable(task_ids, self.downstream)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The task ids in dependency order. Ties keep the Dag's own order, and tasks on a cycle are left out."""
        position = {node.task_id: index for index, node in enumerate(self.nodes)}
        unmet = {node.task_id: len(node.upstream) for node in self.nodes}
        ready = [position[task_id] for task_id, count in unmet.items() if not count]
        heapify(ready)
        ordered = []
        while ready:
            task_id = self.nodes[heappop(ready)].task_id
            ordered.append(task_id)
            for child in self.downstream(task_id):
                unmet[child] -= 1
                if not unmet[child]:
                    heappush(ready, position[child])
        return tuple(ordered)

    @cached_property
    def sections(self) -> dict[str, frozenset[str]]:
        """The tasks of each section, by the task id of its marker."""
        teardowns = {node.task_id for node in self.nodes if node.teardown}
        return {
            node.task_id: node.bounds.section(node.task_id, self.downstream, teardowns)
            for node in self.nodes
            if node.bounds
        }

    def markers_of(self, task_id: str) -> list[str]:
        """Returns the markers that control a task."""
        return [marker for marker, section in self.sections.items() if task_id in section]

    def setups_of(self, task_id: str) -> list[str]:
        """Returns the setups that Airflow would clear together with the task."""
        return self._setups.get(task_id, [])

    def teardowns_of(self, task_id: str) -> list[str]:
        return [child for child in self.downstream(task_id) if self[child].teardown]

    def share_index(self, one: str, other: str) -> bool:
        """Whether two tasks are in one mapped group, where each index depends only on itself."""
        group = self[one].mapped_group
        return group is not None and group == self[other].mapped_group

    def share_pass(self, one: str, other: str) -> bool:
        """Whether two tasks are in one loop, where a task depends only on the tasks of its own pass."""
        loop = self[one].loop
        return loop is not None and loop == self[other].loop

    def tasks_in(self, loop: str) -> list[str]:
        return [node.task_id for node in self.nodes if node.loop == loop]

    @cached_property
    def _by_id(self) -> dict[str, Node]:
        return {node.task_id: node for node in self.nodes}

    @cached_property
    def _downstream(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {node.task_id: [] for node in self.nodes}
        for node in self.nodes:
            for parent in node.upstream:
                children[parent].append(node.task_id)
        return children

    @cached_property
    def _setups(self) -> dict[str, list[str]]:
        needed: dict[str, list[str]] = {}
        for setup in (node.task_id for node in self.nodes if node.setup):
            scope = self.descendants(setup)
            if teardowns := self.teardowns_of(setup):
                scope &= self.ancestors(*teardowns)
            for task_id in scope:
                needed.setdefault(task_id, []).append(setup)
        return needed
