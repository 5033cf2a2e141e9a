from tests.simulation.schedule import Schedule
from tests.simulation.stage import open_stage
from tests.simulation.wires import WRITE_FAULTS


async def test_random_schedules_keep_the_guarantees(tmp_path):
    async with open_stage(tmp_path) as stage:
        for seed in range(40):
            await stage.play(seed)
    assert stage.endings["section succeeded"] >= 10
    assert stage.struck["restore"] and stage.struck["Airflow write: lost answer"]


async def test_a_seed_plays_the_same_whatever_came_before(tmp_path):
    async with open_stage(tmp_path) as stage:
        points = [(await stage.play(seed)).chaos.points for seed in (1, 2, 3, 3, 2, 1)]
    assert points == points[::-1]


async def test_each_fault_at_each_write_of_a_release(tmp_path):
    async with open_stage(tmp_path) as stage:
        for earlier in range(3):
            for fault in WRITE_FAULTS:
                schedule = await stage.play(0, Schedule.play_one_release, writes=[*[None] * earlier, fault])
                assert schedule.dag.runs["run_0"].executed.count("deploy") == 1, (earlier, fault)


async def test_a_kill_before_and_after_each_commit_and_write_of_a_release(tmp_path):
    async with open_stage(tmp_path) as stage:
        whole = await stage.play(0, Schedule.play_one_release, kills=0)
        for point in range(1, len(whole.chaos.points) + 1):
            schedule = await stage.play(0, Schedule.play_one_release, kill_at=point)
            assert schedule.dag.runs["run_0"].executed.count("deploy") == 1, point
    assert len({name for name in stage.struck if name.startswith("kill")}) == 6
