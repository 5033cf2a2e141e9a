"""What a release would run, as people see it and vote on it."""

import hashlib
import json
from collections.abc import Iterable

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.sections import states
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.code import Code
from sectionbot.sections.graph import Graph, Node
from sectionbot.sections.instances import Instance, InstanceIndex
from sectionbot.sections.planning import Plan
from sectionbot.sections.values import Value
from sectionbot.sections.warnings import AirflowHold, PreviewWarning


class Line(Value):
    """One task of a preview."""

    task_id: str
    groups: tuple[str, ...] = ()
    """The ids of the task groups around it, outermost first."""
    mapped: bool = False
    width: int | None = 1
    """How many instances. None when that is known only once the section runs."""
    map_indexes: tuple[int, ...] = ()
    """Set when only these indexes of a mapped task run."""
    runs_again: bool = False
    waits_for: tuple[str, ...] = ()
    """The markers that must be released too before it runs."""
    on_failure: bool = False
    """Its trigger rule runs it only if something fails."""
    after_section: bool = False
    """It belongs to the marker's `rerun`, and runs once the section has succeeded."""

    @property
    def group(self) -> str | None:
        return self.groups[-1] if self.groups else None


class Preview(Value):
    fingerprint: str
    """What a vote is bound to: the manifest, the code, and the tasks with their indexes."""
    dag_version: int | None
    lines: tuple[Line, ...]
    clearing: Clearing
    bundle_version: str | None = None
    source_hash: str | None = None
    other_commit: str | None = None
    """The Dag's newest commit when the run's own would run, or the run's own when the newest would."""
    admitted: tuple[str, ...] = ()
    """The tasks that the release record names."""
    warnings: tuple[PreviewWarning, ...] = ()
    active: tuple[Instance, ...] = ()
    """Previewed instances that have not finished. Unlocking now could run them twice."""
    failed_tasks: tuple[Instance, ...] = ()
    """The failed instances of the whole run."""

    @property
    def code(self) -> Code:
        return Code(self.dag_version, self.bundle_version, self.source_hash)

    def is_still(self, approved: "Preview") -> bool:
        """Whether this would run the same tasks on the same code as `approved`."""
        return self.code.is_still(approved.code) and _tasks(self.lines) == _tasks(approved.lines)

    def with_holds(self, holds: Iterable[AirflowHold]) -> "Preview":
        return self.model_copy(update={"warnings": (*holds, *self.warnings)})


def fingerprint(origin: object, code: Code, lines: Iterable[Line]) -> str:
    """`origin` is the manifest's id, or whatever else the tasks were planned from."""
    return hashlib.sha256(json.dumps([origin, code.identity, _tasks(lines)]).encode()).hexdigest()


def _tasks(lines: Iterable[Line]) -> list[tuple[object, ...]]:
    return sorted((line.after_section, line.task_id, line.width or 0, line.map_indexes) for line in lines)


def plan_lines(
    graph: Graph, index: InstanceIndex, address: MarkerAddress, plan: Plan, *, after_section: bool = False
) -> list[Line]:
    """In dependency order. Tasks that the graph does not know come last."""
    listed: dict[str, dict[int, TaskInstance]] = {task_id: {} for task_id in graph.order}
    for instance in (*plan.instances, *filter(None, (index.get(*key) for key in plan.waiting))):
        listed.setdefault(instance.task_id, {})[instance.map_index] = instance
    lines = []
    for task_id, by_index in listed.items():
        if not by_index:
            continue
        instances = list(by_index.values())
        node = graph[task_id] if task_id in graph else Node(task_id, mapped=max(by_index) >= 0)
        if task_id in graph and graph.share_index(task_id, address.task_id):
            map_indexes: tuple[int, ...] = (address.map_index,)
        else:
            map_indexes = tuple(sorted(by_index)) if len(by_index) < len(index.of(task_id)) else ()
        markers = {marker for instance in instances for marker in plan.waiting.get(instance.key, ())}
        refilled = any(listed.get(source) for source in node.width_from)
        lines.append(
            Line(
                task_id=task_id,
                groups=node.groups,
                mapped=node.mapped,
                width=len(map_indexes) or _width(node, instances, refilled=refilled),
                map_indexes=map_indexes,
                runs_again=not node.empty and any(instance.state in states.EXECUTED for instance in instances),
                waits_for=tuple(sorted(markers)),
                on_failure=node.trigger_rule in states.FAILURE_RULES,
                after_section=after_section,
            )
        )
    return lines


def _width(node: Node, instances: list[TaskInstance], *, refilled: bool) -> int | None:
    if not node.mapped:
        return 1
    if refilled:
        return None
    if node.width is not None:
        return node.width
    return sum(instance.map_index >= 0 and instance.state != states.REMOVED for instance in instances) or None
