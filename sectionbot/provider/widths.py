"""Finds the widths of mapped tasks, for the preview."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from airflow.sdk import Context, XComArg

from sectionbot.provider.layout import Task, mapped_group_id


class Widths:
    """Measures how many instances a mapped task will have, if that cannot change while the offer stands."""

    def __init__(self, context: Context, wanted: Collection[str], settled: Collection[str]) -> None:
        """Only the `wanted` tasks are measured, and only from literals and the output of `settled` tasks."""
        self._context = context
        self._wanted = wanted
        self._settled = settled
        self._lengths: dict[int, int | None] = {}

    def of(self, task: Task) -> int | None:
        expand_input = expand_input_of(task)
        if expand_input is None or task.task_id not in self._wanted:
            return None
        crossed = expand_input.value.values() if isinstance(expand_input.value, Mapping) else [expand_input.value]
        lengths = [self._length(argument) for argument in crossed]
        return None if None in lengths else math.prod(length or 0 for length in lengths)

    def _length(self, argument: Any) -> int | None:
        if not isinstance(argument, XComArg):
            return len(argument)
        if id(argument) not in self._lengths:
            self._lengths[id(argument)] = self._pulled_length(argument)
        return self._lengths[id(argument)]

    def _pulled_length(self, argument: XComArg) -> int | None:
        for producer, _ in argument.iter_references():
            if producer.task_id not in self._settled or mapped_group_id(producer) is not None:
                return None
        try:
            return len(argument.resolve(self._context))
        except (TypeError, ValueError):
            return None  # The producer was skipped or failed, and left nothing to map over.


def expand_input_of(task: Task) -> Any:
    """Returns what the task is mapped over, by itself or by its group. Airflow does not allow both."""
    if task.is_mapped:
        return task._get_specified_expand_input()
    group = task.get_closest_mapped_task_group()
    return None if group is None else group._expand_input
