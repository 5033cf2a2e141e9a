"""Asks Airflow for the reasons why it would not start a cleared run."""

import asyncio

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import AirflowDenied
from sectionbot.airflow_client.models import DagRun
from sectionbot.sections.warnings import (
    ActiveRunsFull,
    AirflowHold,
    BackfillCancelled,
    BackfillPaused,
    DagPaused,
    DagStale,
)

BACKFILL = "backfill"


async def read_holds(client: AirflowClient, run: DagRun) -> tuple[AirflowHold, ...]:
    dag, active_runs, of_backfill = await asyncio.gather(
        client.dag(run.dag_id), _other_active_runs(client, run), _backfill_holds(client, run)
    )
    holds: list[AirflowHold] = []
    if dag.is_paused:
        holds.append(DagPaused())
    if dag.is_stale:
        holds.append(DagStale())
    if dag.max_active_runs and active_runs >= dag.max_active_runs:
        holds.append(ActiveRunsFull(max_active_runs=dag.max_active_runs))
    return (*holds, *of_backfill)


async def _other_active_runs(client: AirflowClient, run: DagRun) -> int:
    """Counts the other runs that fill the Dag's `max_active_runs`. A backfill has a limit of its own."""
    if run.state == "running" or run.run_type == BACKFILL:
        return 0
    running = await client.runs(run.dag_id, states=["running"])
    return sum(other.run_type != BACKFILL and other.dag_run_id != run.dag_run_id for other in running)


async def _backfill_holds(client: AirflowClient, run: DagRun) -> list[AirflowHold]:
    if run.run_type != BACKFILL or run.state == "running":
        return []
    try:
        backfills = await client.backfills(run.dag_id)
    except AirflowDenied:
        return []  # A hold is only advice, so a missing permission must not stop the preview.
    date = run.logical_date or run.run_after
    covering = [backfill for backfill in backfills if backfill.from_date <= date <= backfill.to_date]
    if not covering or not covering[-1].is_paused:
        return []
    return [BackfillCancelled() if covering[-1].is_cancelled else BackfillPaused()]
