"""python -m tests.simulation COUNT [FIRST_SEED]. Ctrl-C or SIGTERM ends it after the schedule in hand."""

import asyncio
import gc
import signal
import sys
import tempfile
from pathlib import Path

from tests.simulation.kinds import SCHEDULES
from tests.simulation.stage import open_stage


async def main(count, first=0):
    played, failed, stop = 0, 0, asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    with tempfile.TemporaryDirectory() as folder:
        async with open_stage(Path(folder)) as stage:
            gc.freeze()
            while played < count and not stop.is_set():
                seed = first + played
                try:
                    await stage.play(seed, kind=list(SCHEDULES)[seed % len(SCHEDULES)])
                except Exception as error:
                    failed += 1
                    print(repr(error), *error.__notes__, flush=True)
                if (played := played + 1) % 100 == 0:
                    print(f"{played} so far", file=sys.stderr)
    for title, counts in (("Struck", stage.struck), ("Offers ended as", stage.endings)):
        print(f"{title}:", *(f"{number:>8} {name}" for name, number in sorted(counts.items())), sep="\n")
    print(f"{played} schedules, {failed} failed.")
    return bool(failed)


sys.exit(asyncio.run(main(*map(int, sys.argv[1:]))))
