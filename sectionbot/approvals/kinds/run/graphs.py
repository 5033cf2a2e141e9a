"""Builds the graph of a run that has no manifest, as far as Airflow's API shows it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from sectionbot.airflow_client.models import Task, TaskInstance
from sectionbot.sections.graph import Bounds, Graph, Node
from sectionbot.sections.reading import is_marker

TEARDOWN_RULE = "all_done_setup_success"


def graph_of(tasks: Sequence[Task], instances: Sequence[TaskInstance]) -> Graph:
    """It holds the run's own tasks, with the edges of the Dag's latest version. It knows no setups."""
    described = {task.task_id: task for task in tasks}
    in_run = {each.task_id: each for each in sorted(instances, key=lambda each: each.position)}
    upstream = defaultdict(list)
    for task in tasks:
        for child in (task.downstream_task_ids or ()) if task.task_id in in_run else ():
            upstream[child].append(task.task_id)
    return Graph(
        tuple(
            _node(described.get(task_id) or Task(task_id=task_id), instance, upstream[task_id])
            for task_id, instance in in_run.items()
        )
    )


def with_setups(graph: Graph, setups: Collection[str]) -> Graph:
    return Graph(tuple(replace(node, setup=True) if node.task_id in setups else node for node in graph.nodes))


def _node(task: Task, instance: TaskInstance, upstream: Sequence[str]) -> Node:
    # The API names no groups. A task that has indexes without being mapped itself is in a mapped group.
    in_mapped_group = instance.map_index >= 0 and not task.is_mapped
    return Node(
        task.task_id,
        tuple(upstream),
        task.trigger_rule or Node.trigger_rule,
        # Only the marker knows where its section ends.
        bounds=Bounds(children_only=True) if is_marker(instance) else None,
        mapped=in_mapped_group or bool(task.is_mapped),
        mapped_group=task.task_id.rpartition(".")[0] if in_mapped_group else None,
        teardown=task.trigger_rule == TEARDOWN_RULE,
    )
