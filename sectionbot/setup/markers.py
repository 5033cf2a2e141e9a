"""Finds the markers, and the tasks of other operators, in the present code of an Airflow's Dags."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import NotFound
from sectionbot.airflow_client.models import Dag, Task
from sectionbot.sections.manifest import MARKER_OPERATOR
from sectionbot.sections.overlap import overlap


@dataclass(frozen=True, order=True)
class FoundTask:
    dag_id: str
    task_id: str
    is_paused: bool = False


async def find_markers(client: AirflowClient, dags: list[Dag]) -> list[FoundTask]:
    return (await find_tasks(client, dags, [MARKER_OPERATOR]))[MARKER_OPERATOR]


async def find_tasks(client: AirflowClient, dags: list[Dag], operators: Sequence[str]) -> dict[str, list[FoundTask]]:
    """Sends one request for each Dag, because a search of task instances would miss Dags that have never run."""

    async def tasks_of(dag: Dag) -> list[Task]:
        with suppress(NotFound):
            return await client.tasks(dag.dag_id)
        return []

    found: dict[str, list[FoundTask]] = {operator: [] for operator in operators}
    for dag, tasks in zip(dags, await overlap(tasks_of, dags), strict=True):
        for task in tasks:
            if task.class_ref and task.class_ref.class_name in found:
                found[task.class_ref.class_name].append(FoundTask(dag.dag_id, task.task_id, dag.is_paused))
    return {operator: sorted(tasks) for operator, tasks in found.items()}
