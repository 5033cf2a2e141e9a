"""The guard runs before each task of a section, and lets it execute only once every marker is released."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from airflow.sdk import Context
from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from sectionbot.provider.layout import Task, mapped_group_id
from sectionbot.sections import states
from sectionbot.sections.manifest import MANIFEST_ID_KEY, RELEASE_KEY, ManifestError, Release

Hook = Callable[[Context], Any]


def install_guard(task: Task, markers: tuple[str, ...]) -> None:
    """Guards the operator that a worker makes of `task`. Installing again replaces the earlier guard.

    A `pre_execute` set on the task itself would not do: expand_kwargs() can replace it with data, a constructor or
    another cluster policy can drop it, and Airflow would read its source for each task that it serializes.
    """
    # Otherwise the trigger would run before the guard.
    if task.start_from_trigger:
        task.start_from_trigger = False
    if task.is_mapped and task.partial_kwargs.get("start_from_trigger"):
        task.partial_kwargs["start_from_trigger"] = False
    make = getattr(task, _maker(task))
    setattr(task, _maker(task), _GuardedMaker(make.unguarded if isinstance(make, _GuardedMaker) else make, markers))


def guarding_markers(task: Task) -> tuple[str, ...]:
    make = getattr(task, _maker(task))
    return make.markers if isinstance(make, _GuardedMaker) else ()


def check_released(context: Context, markers: tuple[str, ...]) -> None:
    """Skips or fails the task unless every marker is released. It makes up to three calls for each marker."""
    ti: Any = context["ti"]
    views = [_MarkerView(ti, marker) for marker in markers]
    # A marker's XComs outlive a clear until it starts again, so they count only while it is successful.
    marker_states = [(view, view.states()) for view in views]
    for view, found in marker_states:
        if states.BROKEN.intersection(found):
            raise AirflowFailException(
                f"The marker `{view.task_id}` failed or was held up by a failure, so its section stays locked."
            )
    for view, found in marker_states:
        if set(found) != {states.SUCCESS} or not view.admits(ti.task_id, instances=len(found)):
            raise AirflowSkipException(f"The on-demand section of `{view.task_id}` is not released for this task.")


class _MarkerView:
    """The instances of a marker that control one task instance. BaseXCom keeps custom XCom backends out of it."""

    def __init__(self, ti: Any, task_id: str) -> None:
        self.task_id = task_id
        self._ti = ti
        group = mapped_group_id(ti.task.dag.task_dict[task_id])
        self._map_index: int | None = -1
        if group is not None:
            # A task after the marker's mapped group waits for every index.
            self._map_index = ti.map_index if group == mapped_group_id(ti.task.dag.task_dict[ti.task_id]) else None

    def states(self) -> list[str | None]:
        ti = self._ti
        by_run = ti.get_task_states(ti.dag_id, map_index=self._map_index, task_ids=[self.task_id], run_ids=[ti.run_id])
        return [state for state in by_run.get(ti.run_id, {}).values() if state != states.REMOVED]

    def admits(self, task_id: str, instances: int) -> bool:
        try:
            releases = [Release.from_json(value) for value in self._xcoms(RELEASE_KEY)]
        except ManifestError as error:
            raise AirflowFailException(f"The release of `{self.task_id}` cannot be read. {error}") from None
        released = {release.manifest_id for release in releases if task_id in release.tasks}
        if len(released) < instances:
            return False
        # Indexes that Airflow has removed keep their XComs. They come last.
        manifest_ids = self._xcoms(MANIFEST_ID_KEY)[:instances]
        return len(manifest_ids) == instances and released.issuperset(manifest_ids)

    def _xcoms(self, key: str) -> list[Any]:
        """Returns the values in the order of their map indexes."""
        where = {"key": key, "dag_id": self._ti.dag_id, "run_id": self._ti.run_id, "task_id": self.task_id}
        if self._map_index is None:
            return list(BaseXCom.get_all(**where) or ())
        value = BaseXCom.get_one(**where, map_index=self._map_index)
        return [] if value is None else [value]


def _maker(task: Task) -> str:
    """Returns the name of the method with which Airflow makes the operator that it executes."""
    return "unmap" if task.is_mapped else "prepare_for_execution"


@dataclass(frozen=True)
class _GuardedMaker:
    unguarded: Callable[..., Task]
    markers: tuple[str, ...]

    def __call__(self, *args: Any, **kwargs: Any) -> Task:
        operator = self.unguarded(*args, **kwargs)
        operator._pre_execute_hook = _ahead_of(operator._pre_execute_hook, self.markers)
        return operator


def _ahead_of(own: Hook | None, markers: tuple[str, ...]) -> Hook:
    def guard(context: Context) -> Any:
        check_released(context, markers)
        return own(context) if own else None

    def yielding_guard(context: Context) -> Iterator[Any]:
        yield from guard(context)

    # Airflow collects asset metadata from a hook only if it is a generator function.
    return yielding_guard if own and inspect.isgeneratorfunction(own) else guard
