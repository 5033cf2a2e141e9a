from tests.simulation.answers import AnswerSchedule
from tests.simulation.stage import open_stage
from tests.simulation.wires import WRITE_FAULTS

ANSWERED_ONCE = [("ask", ["Approve"], {"rows": 7}, "sectionbot")]


async def test_random_schedules_keep_the_guarantees(tmp_path):
    async with open_stage(tmp_path) as stage:
        for seed in range(15):
            await stage.play(seed, kind="answer")
    assert stage.endings["answer succeeded"] >= 3 and stage.struck["clear"]


async def test_each_fault_at_the_write_and_a_kill_at_each_point(tmp_path):
    async with open_stage(tmp_path) as stage:
        whole = await stage.play(0, AnswerSchedule.play_one_release, "answer", kills=0)
        kills = [{"kill_at": point} for point in range(1, len(whole.chaos.points) + 1)]
        for chaos in [*({"writes": [fault]} for fault in WRITE_FAULTS), *kills]:
            schedule = await stage.play(0, AnswerSchedule.play_one_release, "answer", **chaos)
            assert schedule.dag.runs["run_0"].answers == ANSWERED_ONCE, chaos
            assert [offer.state for offer in await schedule.offers()] == ["succeeded"], chaos
