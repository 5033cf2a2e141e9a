"""What can follow a release: retrying, rerunning, stopping and offering again."""

from collections.abc import Collection
from contextlib import suppress

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import Conflict, NotFound
from sectionbot.airflow_client.models import TaskInstance
from sectionbot.sections import states
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.instances import InstanceIndex, Key
from sectionbot.sections.manifest import Manifest
from sectionbot.sections.overlap import overlap
from sectionbot.sections.planning import STOPPED_NOTE, Plan
from sectionbot.sections.preview import Line, plan_lines
from sectionbot.sections.release import lock
from sectionbot.sections.snapshot import RunSnapshot

STOP_ROUNDS = 3


def retry_clearing(
    snapshot: RunSnapshot,
    address: MarkerAddress,
    manifest: Manifest,
    chosen: Collection[Key] | None = None,
    *,
    cleared: Clearing | None = None,
) -> Clearing:
    """The failed instances, or those of them in `chosen`, with what they held up. Empty while the section is locked.

    With `cleared`, as given to `progress`, it also covers the tasks beyond the section and those of `rerun`.
    """
    release = snapshot.releases.get(address)
    if release is None or release.manifest_id != manifest.id:
        return Clearing.of(snapshot.run, ())
    picked = None if chosen is None else set(chosen)
    failed = [
        instance
        for instance in snapshot.around(address, manifest, _reach(manifest, cleared))
        if instance.state == states.FAILED and (picked is None or instance.key in picked)
    ]
    return Clearing.of(snapshot.run, snapshot.plan(address, manifest, failed).instances)


def rerun_clearing(snapshot: RunSnapshot, address: MarkerAddress, manifest: Manifest) -> Clearing | None:
    """The marker's `rerun` tasks with what they held up, to send once the section has succeeded."""
    instances = snapshot.rerun_plan(address, manifest).instances
    return Clearing.of(snapshot.run, instances) if instances else None


def again_clearing(snapshot: RunSnapshot, address: MarkerAddress, manifest: Manifest | None = None) -> Clearing:
    """Has the marker execute again, with its setups and teardowns. Empty if the run no longer has the marker."""
    marker = snapshot.marker(address)
    manifest = snapshot.offers.get(address, manifest)
    if marker is None or manifest is None:
        return Clearing.of(snapshot.run, [marker] if marker else [])
    return Clearing.of(snapshot.run, snapshot.with_setups(address, manifest, marker))


def clearing_lines(snapshot: RunSnapshot, address: MarkerAddress, manifest: Manifest, clearing: Clearing) -> list[Line]:
    """The preview of one of the clearings above."""
    instances = list(filter(None, (snapshot.index.get(*key) for key in clearing.keys)))
    return plan_lines(manifest.graph, snapshot.index, address, Plan(instances, {}))


async def stop(
    client: AirflowClient, address: MarkerAddress, manifest: Manifest, cleared: Clearing | None = None
) -> None:
    """Locks the section, then fails its active instances. Safe to repeat.

    With `cleared`, as given to `progress`, it also stops the tasks beyond the section, which no guard holds.
    """
    await lock(client, address)

    # The scheduler goes on meanwhile, so look again.
    for _ in range(STOP_ROUNDS):
        index = InstanceIndex(await client.task_instances(address.dag_id, address.run_id))
        if not (steps := _stop_steps(index, address, manifest, _reach(manifest, cleared))):
            return
        for step in steps:
            await overlap(lambda change: mark(client, *change), step)
        if never_started := [instance.key for step in steps for instance, _ in step if instance.state is None]:
            await client.set_note(address.dag_id, address.run_id, never_started, STOPPED_NOTE)


async def mark(client: AirflowClient, instance: TaskInstance, state: str) -> None:
    with suppress(Conflict, NotFound):  # it has got there by itself, or has expanded
        await client.set_state(instance.dag_id, instance.dag_run_id, instance.task_id, state, instance.map_index)


def _stop_steps(
    index: InstanceIndex, address: MarkerAddress, manifest: Manifest, reach: Collection[str]
) -> list[list[tuple[TaskInstance, str]]]:
    """The changes of state, task by task.

    Setting a state clears the failed tasks downstream. So what must not start is first marked skipped, from the
    far end, and what is active is then failed from the near end.
    """
    graph = manifest.graph
    tasks = {task: index.around(graph, address, [task]) for task in graph.order if not graph[task].teardown}
    # A setup that has started may finish, since its teardown would not follow a failure.
    active = {
        task: [each for each in instances if each.state and each.state not in states.FINISHED]
        for task, instances in tasks.items()
        if task in reach and not graph[task].setup
    }
    unguarded = [task for task in reversed(tasks) if task not in manifest.section]
    pending = {task: [each for each in tasks[task] if each.state is None] for task in unguarded if task in reach}
    downstream = graph.descendants(*(task for task in reach if active.get(task) or pending.get(task)))
    revived = {
        task: [each for each in tasks[task] if each.state == states.FAILED] for task in downstream & tasks.keys()
    }
    skips = [
        [(each, states.SKIPPED) for each in (*pending.get(task, ()), *revived.get(task, ()))] for task in unguarded
    ]
    fails = [[(each, states.FAILED) for each in instances] for instances in active.values()]
    return [step for step in (*skips, *fails) if step]


def _reach(manifest: Manifest, cleared: Clearing | None) -> set[str]:
    """The tasks that a release has set going."""
    return {*manifest.section, *(task_id for task_id, _ in (cleared.keys if cleared else ()))}
