"""Measures what the actions beyond sections cost at rest, and how soon a request gets its card."""

import asyncio
import random
from datetime import datetime

from benchmarks.figures import row, spread
from benchmarks.load import at_rest
from benchmarks.rig import Rig

EVERY_ACTION = 'actions = ["section", "answer", "trigger", "retry"]\nannounce_failures = true\n'


async def measure(rig: Rig, count: int) -> None:
    config = await rig.config()
    config.write_text(config.read_text() + EVERY_ACTION)
    # The pauses cover the time between two polls evenly.
    pauses = [(number + 0.5) / count * 1.1 for number in range(count)]
    random.Random(0).shuffle(pauses)
    runs, samples = [], []
    async with rig.bot(config):
        await rig.card(await rig.trigger("bench_section"))
        for pause in [0, *pauses]:
            await rig.wait_until_quiet(polls_a_second=2)
            await asyncio.sleep(pause)
            runs.append(run_id := await rig.trigger("bench_approval"))
            await rig.card(run_id)
            request = await rig.api(
                "GET", f"/dags/bench_approval/dagRuns/{run_id}/taskInstances/approval/-1/hitlDetails"
            )
            asked = datetime.fromisoformat(request["created_at"]).timestamp()
            samples.append(rig.slack_call_time("chat.postMessage", run_id) - asked)
        # The first sample only warms up.
        row("A task asks, to card posted", f"{spread(samples[1:])}, at most {max(samples[1:]) * 1000:,.0f} ms")
        await at_rest(rig, f"all four actions, {len(runs)} waiting requests", polls_a_second=2)
    for run_id in runs:
        await rig.api("PATCH", f"/dags/bench_approval/dagRuns/{run_id}", {"state": "failed"})
