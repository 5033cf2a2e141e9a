"""Names a marker's task instance in Airflow."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class MarkerAddress:
    """The map index is -1 unless the marker is in a mapped group."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
