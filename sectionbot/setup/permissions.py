"""Checks that Airflow lets the bot make each kind of request that it needs."""

import uuid
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import AirflowDenied, NotFound
from sectionbot.airflow_client.models import Dag
from sectionbot.sections.overlap import overlap
from sectionbot.setup.checks import Check, failure, passed, warning
from sectionbot.text import listed

Probe = Callable[[], Awaitable[object]]
NOTHING = "sectionbot_doctor"


async def check_permissions(client: AirflowClient, dag_ids: Sequence[str]) -> list[Check]:
    """Tries every request on the first Dag. A clear is tried on all of them, because it is granted Dag by Dag."""
    # Airflow checks the permission before it looks for the run, so a write to a run that cannot exist tells enough.
    run_id = f"{NOTHING}_{uuid.uuid4().hex}"
    dag_id = dag_ids[0]

    def clear(dag_id: str) -> Awaitable[object]:
        return client.clear(dag_id, run_id, [NOTHING], dry_run=True)

    probes: dict[tuple[str, str], Probe] = {
        ("read runs", "can_read on DAG Runs"): lambda: client.runs(limit=1),
        ("read task instances", "can_read on Task Instances"): lambda: client.task_instances(dag_id, run_id),
        ("read XComs", "can_read on XComs"): lambda: client.xcom(dag_id, run_id, NOTHING, NOTHING),
        ("read backfills", "can_read on DAG Runs"): lambda: client.backfills(dag_id),
        ("create XComs", "can_create on XComs"): lambda: client.create_xcom(dag_id, run_id, NOTHING, NOTHING, NOTHING),
        ("delete XComs", "can_delete on XComs"): lambda: client.delete_xcom(dag_id, run_id, NOTHING, NOTHING),
        ("clear tasks", "can_edit on DAGs, DAG Runs and Task Instances"): lambda: clear(dag_id),
    }
    allowed = await overlap(is_allowed, probes.values())
    if denied := [need for need, works in zip(probes, allowed, strict=True) if not works]:
        return [failure(f"The account may not {action}.", grant(permission)) for action, permission in denied]
    allowed = await overlap(is_allowed, (partial(clear, other) for other in dag_ids[1:]))
    if closed := [other for other, works in zip(dag_ids[1:], allowed, strict=True) if not works]:
        return [failure(f"The account may not clear tasks of {listed(closed)}.", grant("can_edit on these Dags"))]
    return [passed("The account may read runs, write XComs and clear tasks.")]


async def check_source_access(client: AirflowClient, dags: Sequence[Dag]) -> list[Check]:
    """A vote is bound to the Dag's source wherever a run has no commit of its own."""

    async def lacks_source(dag: Dag) -> bool:
        if await is_allowed(lambda: client.dag_source(dag.dag_id)):
            return False
        # With `disable_bundle_versioning`, a Dag has a commit but its runs have none.
        return not dag.bundle_version or not all(run.bundle_version for run in await client.runs(dag.dag_id, limit=1))

    lacking = await overlap(lacks_source, dags)
    if not (hidden := [dag.dag_id for dag, lacks in zip(dags, lacking, strict=True) if lacks]):
        return []
    text = f"The account may not read the source of {listed(hidden)}, so no vote can be bound to their code."
    return [failure(text, grant("can_read on DAG Code, and on every Dag in the same file"))]


async def check_audit_access(client: AirflowClient) -> list[Check]:
    if await is_allowed(lambda: client.event_logs(after=datetime.now(UTC))):
        return []
    text = "The account may not read Airflow's audit log, so the bot is slow to notice changes made by hand."
    return [warning(text, grant("can_read on Audit Logs"))]


def grant(permission: str) -> str:
    return f"Under FAB, grant it {permission}. Under the simple auth manager, give it the role `user`."


async def is_allowed(probe: Probe) -> bool:
    try:
        await probe()
    except AirflowDenied:
        return False
    except NotFound:
        pass
    return True
