"""Finds the markers in the present code of an Airflow's Dags."""

from dataclasses import dataclass

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import NotFound
from sectionbot.airflow_client.models import Dag
from sectionbot.sections.manifest import MARKER_OPERATOR
from sectionbot.sections.overlap import overlap


@dataclass(frozen=True, order=True)
class FoundMarker:
    dag_id: str
    task_id: str
    is_paused: bool = False


async def find_markers(client: AirflowClient, dags: list[Dag]) -> list[FoundMarker]:
    """Sends one request for each Dag, because a search of task instances would miss Dags that have never run."""

    async def markers_of(dag: Dag) -> list[FoundMarker]:
        try:
            tasks = await client.tasks(dag.dag_id)
        except NotFound:
            return []
        marking = (task for task in tasks if task.class_ref and task.class_ref.class_name == MARKER_OPERATOR)
        return [FoundMarker(dag.dag_id, task.task_id, dag.is_paused) for task in marking]

    return sorted(marker for markers in await overlap(markers_of, dags) for marker in markers)
