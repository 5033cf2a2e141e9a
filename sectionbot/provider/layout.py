"""Finds the sections of a Dag."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from airflow.sdk import DAG, TaskGroup

from sectionbot.errors import SectionbotError
from sectionbot.sections.graph import Bounds, reachable
from sectionbot.sections.states import FAILURE_RULES
from sectionbot.text import listed

Task = Any
"""A plain or a mapped operator. Airflow has no public type for both."""


class AuthoringError(SectionbotError):
    """A mistake in a Dag's sections. The message names the tasks and the fix."""


@dataclass(frozen=True)
class Section:
    marker: str
    bounds: Bounds
    rerun: tuple[str, ...]
    tasks: frozenset[str]


def find_sections(dag: DAG) -> list[Section]:
    markers: list[Task] = [task for task in dag.task_dict.values() if is_marker(task)]
    if not markers:
        return []
    downstream = {task_id: task.downstream_task_ids for task_id, task in dag.task_dict.items()}
    teardowns = {task_id for task_id, task in dag.task_dict.items() if task.is_teardown}
    sections = []
    for marker in markers:
        if marker.is_mapped:
            raise AuthoringError(
                f"The marker `{marker.task_id}` is mapped with expand(). "
                "Put it in a @task_group with its section, and expand the group."
            )
        if (loop := loop_around(marker)) is not None:
            raise AuthoringError(
                f"The marker `{marker.task_id}` is inside the loop `{loop.group_id}`. "
                "Put it before the loop, where one release covers every pass, or after the loop."
            )
        bounds = Bounds(not marker.ignore_downstream_trigger_rules, _resolve(marker, "until"))
        tasks = bounds.section(marker.task_id, downstream.__getitem__, teardowns)
        sections.append(Section(marker.task_id, bounds, _resolve(marker, "rerun"), tasks))
    return sections


def is_marker(task: Task) -> bool:
    return bool(getattr(task.operator_class if task.is_mapped else task, "is_section_marker", False))


def ancestors(dag: DAG, task_id: str) -> set[str]:
    return reachable([task_id], lambda each: dag.task_dict[each].upstream_task_ids)


def descendants(dag: DAG, task_id: str) -> set[str]:
    return reachable([task_id], lambda each: dag.task_dict[each].downstream_task_ids)


def cleans_up_after(dag: DAG, marker_id: str, task_id: str) -> bool:
    """Whether the task is one that a stop of the marker's section spares: a teardown, a rollback or what follows it."""
    path = {task_id, *ancestors(dag, task_id)} & descendants(dag, marker_id)
    return dag.task_dict[task_id].is_teardown or any(dag.task_dict[each].trigger_rule in FAILURE_RULES for each in path)


def groups_around(task: Task) -> Iterator[TaskGroup]:
    """Yields the innermost group first, and leaves out the Dag's root group."""
    group = task.task_group
    while group is not None and group.group_id is not None:
        yield group
        group = group.parent_group


def loop_around(task: Task) -> Any:
    """Returns the loop that holds the task, or None. Airflow's class for a loop is private, and new in 3.4."""
    return next((group for group in groups_around(task) if hasattr(group, "gate_task_id")), None)


def mapped_group_id(task: Task) -> str | None:
    group = task.get_closest_mapped_task_group()
    return None if group is None else str(group.group_id)


def quoted(task_ids: Iterable[str]) -> str:
    return listed(sorted(task_ids), "`{}`".format, most=10)


def _resolve(marker: Task, argument: str) -> tuple[str, ...]:
    """Returns full task ids. An id that the Dag lacks is tried with the prefixes of the marker's groups."""
    resolved = []
    for name in getattr(marker, argument):
        spellings = (name, *(f"{group.group_id}.{name}" for group in groups_around(marker)))
        found = next((each for each in spellings if each in marker.dag.task_dict), None)
        if found is None:
            raise AuthoringError(
                f"The marker `{marker.task_id}` names `{name}` in `{argument}`, but the Dag has no such task. "
                "Give the task's full id, or the task itself."
            )
        resolved.append(str(found))
    return tuple(dict.fromkeys(resolved))
