import time
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, chain, task


@task
def deploy(run_id: str | None = None) -> None:
    (Path(__file__).parent.parent / f"{run_id}.started").write_text(str(time.time()))


with DAG("bench_approval", max_active_runs=1000):
    approval: Any = ApprovalOperator(task_id="approval", subject="Deploy?")
    chain(approval, deploy())
