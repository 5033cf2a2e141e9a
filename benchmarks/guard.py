"""Measures what the guard costs a released task, beside the guard of version 0.1.0."""

import asyncio
import re
import statistics
import subprocess
from pathlib import Path

from benchmarks.figures import row, spread
from benchmarks.rig import PATIENCE, Rig, approve

RELEASED = "02db29f"
# Each task is a new process, so it pays for every first use. Every second task has the released guard instead.
DAG = """
import time
import types
from pathlib import Path

from airflow.sdk import DAG, chain, task

from sectionbot.provider import guard
from sectionbot.provider.operators import OnDemandSectionOperator

released = types.ModuleType(__name__)
exec({released!r}, vars(released))
present = vars(guard).setdefault("untimed", guard.check_released)


def timed(context, markers):
    if context["ti"].dag_id != "bench_guard":
        return present(context, markers)
    kind = context["ti"].task_id.partition("_")[0]
    began = time.perf_counter()
    (present if kind == "present" else released.check_released)(context, markers)
    seconds = time.perf_counter() - began
    with Path({record!r}).open("a") as record:
        print(kind, seconds, file=record)


guard.check_released = timed

with DAG("bench_guard"):
    names = [f"{{kind}}_{{n}}" for n in range({count}) for kind in ("present", "released")]
    chain(OnDemandSectionOperator(task_id="gate"), *(task(task_id=name)(lambda: None)() for name in names))
"""


async def measure(rig: Rig, count: int) -> None:
    command = ["git", "show", *(f"{RELEASED}:sectionbot/{name}.py" for name in ("sections/manifest", "provider/guard"))]
    both = await asyncio.to_thread(subprocess.check_output, command, cwd=Path(__file__).parent, text=True)
    released = re.sub(r"from sectionbot\.sections\.manifest import .*", "", both)
    record = rig.folder / "guard_times"
    source = DAG.format(released=released, record=str(record), count=count)
    await asyncio.to_thread(rig.airflow.add_dags, "bench_guard", source, ["bench_guard"])
    async with rig.bot(await rig.config()):
        card = await rig.card(await rig.trigger("bench_guard"))
        await approve(rig.approver, card)
        await rig.slack.shows(card, "Succeeded", within=PATIENCE + 10 * count)
    times = [line.split() for line in record.read_text().splitlines()]
    ours, base = ([float(seconds) for kind, seconds in times if kind == each] for each in ("present", "released"))
    more = 1000 * (statistics.median(ours) - statistics.median(base))
    row("The guard of a released task, beside version 0.1.0", spread(ours), spread(base), f"{more:+.1f} ms")
