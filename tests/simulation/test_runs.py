import pytest

from tests.simulation.runs import RunSchedule
from tests.simulation.stage import open_stage
from tests.simulation.wires import WRITE_FAULTS

EXECUTED = {"trigger": ["build", "deploy", "smoke"], "retry": ["build", "deploy", "deploy", "smoke"]}


@pytest.mark.parametrize("kind", EXECUTED)
async def test_random_schedules_keep_the_guarantees(tmp_path, kind):
    async with open_stage(tmp_path) as stage:
        for seed in range(6):
            await stage.play(seed, kind=kind)
    assert stage.endings[f"{kind} succeeded"]


@pytest.mark.parametrize("kind", EXECUTED)
async def test_each_fault_at_the_write_and_a_kill_around_it(tmp_path, kind):
    async with open_stage(tmp_path) as stage:
        points = (await stage.play(0, RunSchedule.play_one_release, kind, kills=0)).chaos.points
        write = points.index("before an Airflow write") + 1
        kills = [{"kill_at": point} for point in range(write - 4, write + 4)]
        for chaos in [*({"writes": [fault]} for fault in WRITE_FAULTS), *kills]:
            schedule = await stage.play(0, RunSchedule.play_one_release, kind, **chaos)
            assert [run.executed for run in schedule.dag.runs.values()] == [EXECUTED[kind]], chaos
            assert [offer.state for offer in await schedule.offers()] == ["succeeded"], chaos
