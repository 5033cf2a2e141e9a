"""python -m tests.simulation COUNT [FIRST_SEED]. Ctrl-C or SIGTERM ends it after the schedule in hand."""

import asyncio
import gc
import selectors
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import freezegun.api
import psutil

from tests.simulation.kinds import SCHEDULES
from tests.simulation.stage import open_stage

STUCK_AFTER_SECONDS = 30


class StuckWatch(selectors.DefaultSelector):
    """A schedule waits for nothing outside, and no timer fires under the frozen clock. So an idle loop is stuck."""

    def select(self, timeout=None):
        ready = super().select(0 if timeout == 0 else STUCK_AFTER_SECONDS)
        if timeout != 0 and not ready:
            for task in asyncio.all_tasks():
                task.cancel("The schedule is stuck.")
        return ready


async def passes(stage, seed):
    kind = list(SCHEDULES)[seed % len(SCHEDULES)]
    try:
        await stage.play(seed, kind=kind)
    except BaseException:
        asyncio.current_task().uncancel()
        print(f"FAILED: seed {seed} of {kind}\n{traceback.format_exc(limit=-2)}", flush=True)
        return False
    return True


async def main(count, first=0):
    played, failed, stop = 0, 0, asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    with tempfile.TemporaryDirectory() as folder:
        async with open_stage(Path(folder)) as stage:
            gc.freeze()
            while played < count and not stop.is_set():
                failed += not await passes(stage, first + played)
                if (played := played + 1) % 100 == 0:
                    cost = f"{time.process_time() / played:.2f} s each, {psutil.Process().memory_info().rss >> 20} MB"
                    print(f"{played} so far, {failed} failed, {cost}", file=sys.stderr)
    for title, counts in (("Struck", stage.struck), ("Offers ended as", stage.endings)):
        print(f"{title}:", *(f"{number:>8} {name}" for name, number in sorted(counts.items())), sep="\n")
    print(f"{played} schedules, {failed} failed.")
    return bool(failed)


gc.set_threshold(50_000)
# Nothing in this process needs the real time, so freezegun need not look at who asks for it.
freezegun.api.call_stack_inspection_limit = 0
with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(StuckWatch())) as runner:
    sys.exit(runner.run(main(*map(int, sys.argv[1:]))))
