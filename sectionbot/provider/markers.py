"""Reads a marker's state and records from inside a task. BaseXCom keeps custom XCom backends out of it."""

from functools import cached_property
from typing import Any

from airflow.sdk.bases.xcom import BaseXCom

from sectionbot.provider import settings
from sectionbot.provider.layout import mapped_group_id
from sectionbot.sections import states
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.admission import MarkerRecords
from sectionbot.sections.manifest import ATTEMPT_KEY, PERMIT_KEY, RELEASE_KEY, Release


def verified_release(ti: Any, marker: str) -> Release | None:
    """Returns the release of the marker's present offer, as the bot last gave it and only if Airflow trusts it.

    It is None while the section is locked, and for a task that follows several indexes of a mapped marker.
    """
    view = MarkerView(ti, marker)
    if view.states != [states.SUCCESS]:
        return None
    found = (each for key in (ATTEMPT_KEY, RELEASE_KEY, PERMIT_KEY) for each in view.records.accepted(key).values())
    return next(found, None) if view.xcoms(RELEASE_KEY) else None


class MarkerView:
    """The instances of a marker that control one task instance."""

    def __init__(self, ti: Any, task_id: str) -> None:
        self.task_id = task_id
        self._ti = ti
        self._xcoms: dict[str, list[Any]] = {}
        group = mapped_group_id(ti.task.dag.task_dict[task_id])
        self._map_index: int | None = -1
        if group is not None:
            # A task after the marker's mapped group waits for every index.
            self._map_index = ti.map_index if group == mapped_group_id(ti.task.dag.task_dict[ti.task_id]) else None

    @cached_property
    def states(self) -> list[str | None]:
        ti = self._ti
        by_run = ti.get_task_states(ti.dag_id, map_index=self._map_index, task_ids=[self.task_id], run_ids=[ti.run_id])
        return [state for state in by_run.get(ti.run_id, {}).values() if state != states.REMOVED]

    @cached_property
    def records(self) -> MarkerRecords:
        ti = self._ti
        indexes = range(len(self.states)) if self._map_index is None else [self._map_index]
        addresses = [MarkerAddress(ti.dag_id, ti.run_id, self.task_id, index) for index in indexes]
        return MarkerRecords(addresses, self.xcoms, settings.trust(ti.dag_id))

    def xcoms(self, key: str) -> list[Any]:
        """Returns the values in the order of their map indexes. It asks Airflow once for each key."""
        if key not in self._xcoms:
            where = {"key": key, "dag_id": self._ti.dag_id, "run_id": self._ti.run_id, "task_id": self.task_id}
            if self._map_index is None:
                self._xcoms[key] = list(BaseXCom.get_all(**where) or ())
            else:
                value = BaseXCom.get_one(**where, map_index=self._map_index)
                self._xcoms[key] = [] if value is None else [value]
        return self._xcoms[key]
