"""Checks that Airflow lets the bot answer, trigger and retry where a policy says so. No check changes anything."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.hitl import Address
from sectionbot.airflow_client.models import Dag
from sectionbot.approvals.kinds.answer.offering import account_of
from sectionbot.policies.kind_names import KindName
from sectionbot.policies.policy import Policy
from sectionbot.sections.overlap import overlap
from sectionbot.setup.checks import Check, failure, passed, warning
from sectionbot.setup.permissions import NOTHING, Probe, check_source_access, grant, is_allowed

_VERBS = {KindName.ANSWER: "answer requests", KindName.TRIGGER: "trigger Dags", KindName.RETRY: "retry runs"}


async def check_actions(client: AirflowClient, policies: Sequence[Policy], dags: Sequence[Dag]) -> list[Check]:
    """`policies` are those of this Airflow. Each is tried on the first of its Dags."""
    checks = []
    for policy in policies:
        actions = [action for action in policy.actions if action in _VERBS]
        dag = next((dag for dag in dags if policy.has_dag(dag.dag_id)), None)
        if actions and dag is None:
            text = f'The policy "{policy.name}" matches no Dag that the account can see.'
            checks.append(warning(text, "Check its `dags`, and that the account may read those Dags."))
        elif dag:
            checks += [check for action in actions for check in await _check_action(client, action, dag)]
    if any(KindName.ANSWER in policy.actions for policy in policies):
        checks.append(await _check_account(client))
    return list(dict.fromkeys(checks))


async def _check_action(client: AirflowClient, action: KindName, dag: Dag) -> list[Check]:
    probes = _probes(client, action, dag.dag_id)
    allowed = await overlap(is_allowed, probes.values())
    failures = [
        failure(f'The account may not {what} of {dag.dag_id}, which the action "{action}" needs.', grant(permission))
        for (what, permission), works in zip(probes, allowed, strict=True)
        if not works
    ]
    if action is not KindName.ANSWER:
        failures += await check_source_access(client, [dag])
    return failures or [passed(f"The account may {_VERBS[action]}, as tried on {dag.dag_id}.")]


def _probes(client: AirflowClient, action: KindName, dag_id: str) -> dict[tuple[str, str], Probe]:
    # Airflow checks the permission before it looks for the run, so a write to a run that cannot exist tells enough.
    run_id = f"{NOTHING}_{uuid.uuid4().hex}"
    probes: dict[tuple[str, str], Probe] = {("read runs", "can_read on DAG Runs"): lambda: client.run(dag_id, run_id)}
    if action is KindName.ANSWER:
        request, now = Address(dag_id, run_id, NOTHING), datetime.now(UTC)
        probes["read requests", "can_read on HITL Detail and Task Instances"] = lambda: client.requests.read(request)
        probes["answer requests", "can_edit on DAGs and HITL Detail"] = lambda: client.requests.answer(
            request, now, [NOTHING], {}
        )
        return probes
    if action is KindName.TRIGGER:
        probes["create runs", "can_edit on DAGs, and can_create on DAG Runs"] = lambda: client.try_create_run(dag_id)
    probes["read XComs", "can_read on XComs"] = lambda: client.xcom(dag_id, run_id, NOTHING, NOTHING)
    probes["stop runs", "can_edit on DAGs and DAG Runs"] = lambda: client.fail_run(dag_id, run_id)
    probes["clear tasks", "can_edit on DAGs, DAG Runs and Task Instances"] = lambda: client.clear(
        dag_id, run_id, [NOTHING], dry_run=True
    )
    return probes


async def _check_account(client: AirflowClient) -> Check:
    if account := await account_of(client):
        return passed(
            f'To keep a request to the bot, give it assigned_users={{"id": "{account.id}", "name": "Slack"}}.'
        )
    text = "Airflow does not tell the bot its own id, so a request for other users shows as such only after its votes."
    return warning(text, "Let GET /ui/auth/me through any proxy in front of Airflow.")
