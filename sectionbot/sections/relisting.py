"""Lists the instances of a waiting run again, without paging through the many that are still skipped."""

import asyncio
from collections.abc import Sequence

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.models import DagRun, TaskInstance
from sectionbot.airflow_client.paging import PAGE_SIZE
from sectionbot.sections import states
from sectionbot.sections.snapshot import RunSnapshot

# Three small requests are cheaper than the pages only from this many instances on.
MANY_SKIPPED = 2 * PAGE_SIZE


async def list_again(client: AirflowClient, last: RunSnapshot) -> tuple[DagRun, Sequence[TaskInstance]]:
    """Returns the run and its instances as they are now. `last` is an earlier reading of the ended run."""
    where = last.run.dag_id, last.run.dag_run_id
    skipped = sum(each.state == states.SKIPPED for each in last.instances)
    if skipped >= MANY_SKIPPED and not last.turned_away:
        run, are_unchanged = await asyncio.gather(client.run(*where), _are_unchanged(client, last, skipped))
        if are_unchanged and run == last.run:
            return run, last.instances
    return await asyncio.gather(client.run(*where), client.task_instances(*where))


async def _are_unchanged(client: AirflowClient, last: RunSnapshot, skipped: int) -> bool:
    """Every change to a skipped instance shows in one of three answers.

    A clear gives it the newest id, a deletion changes the total, and another state changes the count of the skipped.
    An instance that became skipped in its place is then missing among the others, which are read whole.
    """
    where = last.run.dag_id, last.run.dag_run_id
    others = [each for each in last.instances if each.state != states.SKIPPED]
    newest, newest_skipped, others_now = await asyncio.gather(
        client.newest_instance(*where),
        client.newest_instance(*where, states=[states.SKIPPED]),
        client.task_instances(*where, states=sorted({each.state or "none" for each in others})),
    )
    now = newest.rows, newest.total, newest_skipped.total, others_now
    return now == (list(last.instances[:1]), len(last.instances), skipped, others)
