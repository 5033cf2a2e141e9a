"""Finds the markers in the present code of an Airflow's Dags."""

from dataclasses import dataclass

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.models import Dag
from sectionbot.sections.overlap import overlap
from sectionbot.sections.reading import read_marker_ids


@dataclass(frozen=True, order=True)
class FoundMarker:
    dag_id: str
    task_id: str
    is_paused: bool = False


async def find_markers(client: AirflowClient, dags: list[Dag]) -> list[FoundMarker]:
    """Sends one request for each Dag, because a search of task instances would miss Dags that have never run."""

    async def markers_of(dag: Dag) -> list[FoundMarker]:
        return [FoundMarker(dag.dag_id, each, dag.is_paused) for each in await read_marker_ids(client, dag.dag_id)]

    return sorted(marker for markers in await overlap(markers_of, dags) for marker in markers)
