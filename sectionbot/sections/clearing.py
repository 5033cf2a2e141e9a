"""Clearing task instances, which is not safe to repeat, and telling whether a clear took effect."""

from collections.abc import Iterable

from pydantic import AwareDatetime

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.models import ClearedInstance, DagRun, TaskInstance
from sectionbot.sections.instances import Instance, Key
from sectionbot.sections.values import Value


class Clearing(Value):
    """The instances of one clear, in dependency order, with the ids that they have before it."""

    dag_id: str
    run_id: str
    instances: tuple[Instance, ...] = ()
    run_ended: AwareDatetime | None = None
    """The run's end before the clear. It tells a later end from a stale reading of this one."""
    waiting: tuple[str, ...] = ()
    """Tasks that other markers locked at the time, so that their being skipped is no surprise."""
    on_newest_code: bool = False
    """The clear moves the whole run to the newest commit of its Dag."""

    @classmethod
    def of(cls, run: DagRun, instances: Iterable[TaskInstance], waiting: Iterable[Key] = ()) -> "Clearing":
        return cls(
            dag_id=run.dag_id,
            run_id=run.dag_run_id,
            instances=tuple(Instance.of(instance) for instance in instances),
            run_ended=run.end_date,
            waiting=tuple(sorted({task_id for task_id, _ in waiting})),
        )

    @property
    def keys(self) -> list[Key]:
        return [instance.key for instance in self.instances]

    def then(self, later: "Clearing") -> "Clearing":
        """This clear and a later one together, to follow the progress of both. Never send it."""
        instances = {instance.key: instance for instance in (*self.instances, *later.instances)}
        waiting = tuple(sorted({*self.waiting, *later.waiting}))
        return later.model_copy(update={"instances": tuple(instances.values()), "waiting": waiting})

    def shows_in(self, instances: Iterable[TaskInstance]) -> bool:
        """A clear gives all its instances new ids in one transaction."""
        return {instance.id for instance in self.instances}.isdisjoint(instance.id for instance in instances)


async def send_clear(
    client: AirflowClient, clearing: Clearing, *, protect_running: bool = True, note: str | None = None
) -> list[ClearedInstance]:
    """Raises Conflict, having changed nothing, if `protect_running` is set and an instance is running."""
    return await client.clear(
        clearing.dag_id,
        clearing.run_id,
        clearing.keys,
        dry_run=False,
        prevent_running_task=protect_running,
        note=note,
        run_on_latest_version=clearing.on_newest_code,
    )


async def took_effect(client: AirflowClient, clearing: Clearing) -> bool:
    return clearing.shows_in(await client.task_instances(clearing.dag_id, clearing.run_id))
