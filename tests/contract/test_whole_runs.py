"""What triggering, retrying and stopping a whole run rely on."""

import asyncio
import random
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from sectionbot.airflow_client.errors import Conflict, NotFound

RUNBOOK = "contract_runbook"


async def test_a_dag_describes_its_parameters_and_trigger_rules(client):
    details = await client.dag_details(RUNBOOK)
    rows = details.params["rows"]
    assert (rows["value"], rows["schema"], rows["description"]) == (5, {"type": "integer"}, "How many")
    assert not (details.is_paused or details.has_import_errors)
    rules = {task.task_id: task.trigger_rule for task in await client.tasks(RUNBOOK)}
    assert (rules["use"], rules["down"]) == ("all_success", "all_done_setup_success")
    assert [task.task_id for task in await client.tasks("contract") if task.is_mapped] == ["load"]
    with pytest.raises(NotFound):
        await client.dag_details("contract_missing")


async def test_a_run_is_created_once_for_an_id_and_a_date_and_shows_its_setups(client):
    run_id, date = f"slack__{uuid4().hex}", datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=random.getrandbits(24))
    created = await client.create_run(RUNBOOK, run_id, {"rows": 7}, date, "A note")
    assert (created.dag_run_id, created.logical_date, created.run_type) == (run_id, date, "manual")
    assert [each.dag_run_id for each in await client.runs(RUNBOOK, logical_date=date)] == [run_id]
    assert await client.runs(RUNBOOK, logical_date=date + timedelta(microseconds=1)) == []
    for repeat in ((run_id, {}, None), (f"{run_id}_2", {}, date)):
        with pytest.raises(Conflict):
            await client.create_run(RUNBOOK, *repeat, "")
    assert await client.with_downstream(RUNBOOK, run_id, ["use"]) == {"up", "use", "down"}


async def test_failing_a_run_fails_what_runs_and_skips_the_rest(world, client):
    run = await asyncio.to_thread(world.held_run)
    await client.fail_run(run.dag_id, run.run_id)
    assert (await client.run(run.dag_id, run.run_id)).state == "failed"
    found = {each.task_id: each for each in await client.task_instances(run.dag_id, run.run_id)}
    assert (found["first"].state, found["second"].state) == ("failed", "skipped")
    assert found["second"].end_date in (None, found["second"].start_date)
    await asyncio.to_thread(run.finish)
