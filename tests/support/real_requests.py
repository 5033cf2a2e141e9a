"""A Dag on the real Airflow with one request of each sort, which the contract and the scenarios share."""

from tests.support.real_runs import PRELUDE

SOURCE = f"""{PRELUDE}
from datetime import timedelta
from airflow.providers.standard.operators.hitl import (
    ApprovalOperator, HITLBranchOperator, HITLEntryOperator, HITLOperator
)
from airflow.sdk import Param

with DAG("asking_contract"):
    rows = {{"rows": Param(5, type="integer", description="How many")}}
    ApprovalOperator(task_id="ask", subject="Ship it?", body="**Now**", params=rows)

with DAG("asking_in_section"):
    OnDemandSectionOperator(task_id="gate") >> ApprovalOperator(task_id="ask", subject="Go on?") >> step("went_on")

with DAG("asking"):
    ApprovalOperator(task_id="approve", subject="Ship it?") >> step("shipped")
    ApprovalOperator(task_id="reject", subject="Drop it?") >> step("dropped")
    HITLEntryOperator(task_id="entry", subject="How many?", params={{"rows": Param(1, type="integer")}})
    HITLOperator(task_id="several", subject="Which ones?", options=["DE", "FR", "UK"], multiple=True)
    branch = HITLBranchOperator(task_id="branch", subject="Which way?", options=["left", "right"])
    branch >> [step("left"), step("right")]
    ApprovalOperator(task_id="assigned", subject="Sign it?", assigned_users={{"id": "admin", "name": "Ada"}})
    ApprovalOperator(task_id="late", subject="In time?", response_timeout=timedelta(seconds=10))
"""


def add_dags(airflow):
    airflow.add_dags("asking", SOURCE, ["asking", "asking_contract", "asking_in_section"])
