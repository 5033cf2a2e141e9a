"""Reads what branches, short circuits and their like have decided to skip.

Airflow applies such a decision again only to the direct children, so a clear would undo it for the tasks further on.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.models import TaskInstance
from sectionbot.sections import states
from sectionbot.sections.graph import Graph
from sectionbot.sections.instances import Key
from sectionbot.sections.manifest import SKIP_KEY, Manifest
from sectionbot.sections.overlap import overlap


@dataclass(frozen=True)
class SkipRecord:
    """A short circuit names the tasks that it skips, and a branch names the children that it follows."""

    skipped: frozenset[str] = frozenset()
    followed: frozenset[str] | None = None

    def skips(self, graph: Graph, writer: Key, instance: TaskInstance) -> bool:
        task_id, map_index = writer
        is_child = task_id in graph.upstream(instance.task_id)
        same_index = map_index == instance.map_index and (is_child or graph.share_index(task_id, instance.task_id))
        if map_index >= 0 and not same_index:
            return False
        if is_child and self.followed is not None:
            return instance.task_id not in self.followed
        return instance.task_id in self.skipped


async def read_skips(
    client: AirflowClient, instances: Sequence[TaskInstance], manifests: Collection[Manifest]
) -> dict[Key, SkipRecord]:
    """Returns the records by their writers. It asks Airflow nothing if no such operator bears on a section."""
    skippers = {task_id for each in {each.marker: each for each in manifests}.values() for task_id in _bearing_on(each)}
    return await read_skip_records(client, [each for each in instances if each.task_id in skippers])


async def read_skip_records(client: AirflowClient, skippers: Sequence[TaskInstance]) -> dict[Key, SkipRecord]:
    # A record outlives a clear, so it counts only while its writer is successful. A loop's records hold for one pass.
    writers = [each for each in skippers if each.state == states.SUCCESS and not each.loop_pass]
    values = await overlap(
        lambda each: client.xcom(each.dag_id, each.dag_run_id, each.task_id, SKIP_KEY, each.map_index), writers
    )
    return {
        writer.key: SkipRecord(_task_ids(value.get("skipped")) or frozenset(), _task_ids(value.get("followed")))
        for writer, value in zip(writers, values, strict=True)
        if isinstance(value, dict)
    }


def _bearing_on(manifest: Manifest) -> set[str]:
    """Returns the skippers upstream of any task that a release could clear."""
    if not manifest.skippers:
        return set()
    graph, starts = manifest.graph, (manifest.marker, *manifest.rerun)
    return graph.ancestors(*starts, *graph.descendants(*starts)).intersection(manifest.skippers)


def _task_ids(value: Any) -> frozenset[str] | None:
    """Airflow wraps a tuple or a set in a dict. A task can write anything here, so other shapes count as absent."""
    items = value.get("__data__") if isinstance(value, dict) else value
    return frozenset(each for each in items if isinstance(each, str)) if isinstance(items, list) else None
