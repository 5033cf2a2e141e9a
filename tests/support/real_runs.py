"""Runs on a real Airflow whose task bodies record that they executed."""

import time
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

PRELUDE = """
import time
from pathlib import Path

from airflow.sdk import DAG, get_current_context, task, task_group

from sectionbot.provider.operators import OnDemandSectionOperator


@task
def work(x=None):
    ti = get_current_context()["ti"]
    folder = Path(__file__).parent.parent / "executed" / ti.dag_id
    folder.mkdir(parents=True, exist_ok=True)
    name = ti.task_id if x is None else f"{ti.task_id}[{ti.map_index}]"
    with (folder / ti.run_id).open("a") as record:
        print(name, file=record)
    while (folder / f"{ti.run_id}.{ti.task_id}.held").exists():
        time.sleep(0.1)


def step(task_id, **arguments):
    return work.override(task_id=task_id, **arguments)()
"""


class RealRun:
    def __init__(self, airflow, dag_id, *, held=None):
        """Triggers a run. The task `held` stays running until `let_go`."""
        self.airflow, self.dag_id = airflow, dag_id
        self.run_id = f"manual__2027-01-01T00:00:00+00:00_{uuid4().hex[:8]}"
        self.path = f"/dags/{dag_id}/dagRuns/{quote(self.run_id, safe='')}"
        self._record = Path(airflow.home, "executed", dag_id, self.run_id)
        self._hold = self._record.with_name(f"{self.run_id}.{held}.held")
        if held:
            self._hold.parent.mkdir(parents=True, exist_ok=True)
            self._hold.touch()
        body = {"dag_run_id": self.run_id, "logical_date": None}
        airflow.api("POST", f"/dags/{dag_id}/dagRuns", json=body).raise_for_status()

    @property
    def executed(self):
        return self._record.read_text().split() if self._record.exists() else []

    @property
    def states(self):
        instances = self.airflow.api("GET", f"{self.path}/taskInstances").json()["task_instances"]
        return {
            each["task_id"] + (f"[{each['map_index']}]" if each["map_index"] >= 0 else ""): each["state"]
            for each in instances
        }

    def let_go(self):
        self._hold.unlink(missing_ok=True)

    def finish(self):
        self.let_go()
        self.settle()

    def settle(self):
        self.wait(lambda: self.airflow.api("GET", self.path).json()["state"] in ("success", "failed"))
        return self

    def rerun(self, *task_ids):
        body = {"dag_run_id": self.run_id, "task_ids": task_ids, "dry_run": False, "only_failed": False}
        self.airflow.api("POST", f"/dags/{self.dag_id}/clearTaskInstances", json=body).raise_for_status()
        self.settle()

    def wait(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, f"The run is stuck at {self.states}"
            time.sleep(0.4)
