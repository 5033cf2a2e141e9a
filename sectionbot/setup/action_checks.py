"""Checks that Airflow lets the bot answer, trigger and retry where a policy says so. No check changes anything."""

from collections.abc import Sequence

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.models import Dag
from sectionbot.approvals.kinds.answer.offering import account_of
from sectionbot.policies.kind_names import KindName
from sectionbot.policies.policy import Policy
from sectionbot.setup.checks import Check, failure, passed, warning
from sectionbot.setup.coverage import policies_by_dag
from sectionbot.setup.permissions import check_source_access, denied

_VERBS = {KindName.ANSWER: "answer requests", KindName.TRIGGER: "trigger Dags", KindName.RETRY: "retry runs"}
_FOR_A_RUN = ("read XComs", "stop runs", "clear tasks")
_NEEDS = {
    KindName.ANSWER: ("read runs", "read requests", "answer requests"),
    KindName.TRIGGER: ("read runs", "create runs", *_FOR_A_RUN),
    KindName.RETRY: ("read runs", *_FOR_A_RUN),
}


async def check_actions(client: AirflowClient, policies: Sequence[Policy], dags: Sequence[Dag]) -> list[Check]:
    """`policies` are those of this Airflow. Each is tried on the first of its Dags."""
    of_dag = policies_by_dag(policies, [dag.dag_id for dag in dags])
    first_dags = {policy.name: dag for dag in reversed(dags) for policy in of_dag[dag.dag_id]}
    checks, tried = [], set[tuple[KindName, str]]()
    for policy in policies:
        for action in (each for each in policy.actions if each in _VERBS):
            if (dag := first_dags.get(policy.name)) is None:
                text = f'The policy "{policy.name}" matches no Dag that the account can see.'
                checks.append(warning(text, "Check its `dags`, and that the account may read those Dags."))
            elif (action, dag.dag_id) not in tried:
                tried.add((action, dag.dag_id))
                checks += await _check_action(client, action, dag)
    if any(KindName.ANSWER in policy.actions for policy in policies):
        checks.append(await _check_account(client))
    return list(dict.fromkeys(checks))


async def _check_action(client: AirflowClient, action: KindName, dag: Dag) -> list[Check]:
    failures = [
        failure(f'The account may not {what} of {dag.dag_id}, which the action "{action}" needs.', fix)
        for what, fix in await denied(client, dag.dag_id, _NEEDS[action])
    ]
    if action is not KindName.ANSWER:
        failures += await check_source_access(client, [dag])
    return failures or [passed(f"The account may {_VERBS[action]}, as tried on {dag.dag_id}.")]


async def _check_account(client: AirflowClient) -> Check:
    if account := await account_of(client):
        return passed(
            f'To keep a request to the bot, give it assigned_users={{"id": "{account.id}", "name": "Slack"}}.'
        )
    text = "Airflow does not tell the bot its own id, so a request for other users shows as such only after its votes."
    return warning(text, "Let GET /ui/auth/me through any proxy in front of Airflow.")
