"""Plans the retry of a whole run: its failed tasks, what they held up, and what was cut off when the run ended."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sectionbot.airflow_client.models import TaskInstance
from sectionbot.approvals.kinds.run.claims import Claims
from sectionbot.sections import states
from sectionbot.sections.graph import Graph
from sectionbot.sections.instances import InstanceIndex, Key, Position, shared_index
from sectionbot.sections.planning import Plan, Planner
from sectionbot.sections.skips import SkipRecord


@dataclass(frozen=True)
class RunPlanner:
    graph: Graph
    index: InstanceIndex
    claims: Claims = field(default_factory=Claims)
    cut_off: Collection[str] = ()
    """The ids of the instances that never ran to their end, and that a timeout or a stop may have left so."""
    skips: Mapping[Key, SkipRecord] = field(default_factory=dict)

    def plan(self, only: Collection[str] | None = None) -> Plan:
        """`only` holds the ids of the failed instances to retry. None means all of them."""
        chosen: dict[Position, TaskInstance] = {}
        waiting: dict[Position, tuple[str, ...]] = {}
        for task_id in self.graph.order:
            # Most instances of a mapped task have the same parents, which are gathered once.
            seen: dict[int, tuple[set[str], tuple[str, ...]]] = {}
            for instance in self.index.of(task_id, loop_pass=self.index.last_pass(task_id)):
                scope = instance.map_index if self.graph[task_id].mapped_group else -1
                if scope not in seen:
                    parents = list(self._parents(instance))
                    after = {states.SUCCESS if each.position in chosen else each.state or "" for each in parents}
                    seen[scope] = after, self._markers_before(instance, parents, chosen, waiting)
                after, markers = seen[scope]
                if self._is_wanted(instance, after, only):
                    chosen[instance.position] = instance
                    waiting |= {instance.position: markers} if markers else {}
        planner = Planner(self.graph, self.index, None, lambda *_: False, {})
        return Plan(planner.with_setups(list(chosen.values())), waiting)

    def _is_wanted(self, instance: TaskInstance, after: set[str], only: Collection[str] | None) -> bool:
        """`after` holds the states that its parents will have if the retry goes well."""
        if instance.position in self.claims.locked:
            return False
        can_run = not after or states.lets_run(self.graph[instance.task_id].trigger_rule, after)
        if instance.state == states.UPSTREAM_FAILED:
            # One that will be skipped is cleared too, or the run could never turn green.
            return can_run or not after & states.BROKEN
        if instance.position in self.claims.owned:
            return False
        if instance.state == states.FAILED:
            return only is None or instance.id in only
        return instance.id in self.cut_off and can_run and not self._is_skipped_by_the_dag(instance)

    def _is_skipped_by_the_dag(self, instance: TaskInstance) -> bool:
        return any(
            record.skips(self.graph, writer, instance)
            for writer, record in self.skips.items()
            if writer[0] in self.graph
        )

    def _parents(self, instance: TaskInstance) -> Iterator[TaskInstance]:
        for task_id in self.graph.upstream(instance.task_id):
            map_index = shared_index(self.graph, task_id, instance.key)
            yield from self.index.of(task_id, map_index, self.index.last_pass(task_id))

    def _markers_before(
        self,
        instance: TaskInstance,
        parents: Sequence[TaskInstance],
        chosen: Collection[Position],
        waiting: Mapping[Position, tuple[str, ...]],
    ) -> tuple[str, ...]:
        """Names the markers that the retry lets execute, and that are then sure to keep this instance from running."""
        own = self.graph.markers_of(instance.task_id)
        markers = {each.task_id for each in parents if each.position in chosen and each.task_id in own}
        if self.graph[instance.task_id].trigger_rule == "all_success":
            markers.update(marker for each in parents for marker in waiting.get(each.position, ()))
        return tuple(sorted(markers))
