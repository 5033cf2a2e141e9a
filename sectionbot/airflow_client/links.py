"""Builds the addresses of pages in Airflow's UI."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

from sectionbot.airflow_client.models import Region


@dataclass(frozen=True)
class Links:
    base_url: str

    def dag(self, dag_id: str) -> str:
        return f"{self.base_url.rstrip('/')}/dags/{quote(dag_id, safe='')}"

    def run(self, dag_id: str, run_id: str) -> str:
        return f"{self.dag(dag_id)}/runs/{quote(run_id, safe='')}"

    def task(
        self, dag_id: str, run_id: str, task_id: str, map_index: int = -1, region: Region | None = None, tab: str = ""
    ) -> str:
        """Returns the task instance's page. Without `tab`, it opens on its log."""
        page = f"{self.run(dag_id, run_id)}/tasks/{quote(task_id, safe='')}"
        if map_index >= 0:
            page += f"/mapped/{map_index}"
        if tab:
            page += f"/{tab}"
        return f"{page}?{urlencode(region._asdict())}" if region else page
