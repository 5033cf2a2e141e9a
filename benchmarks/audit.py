"""Measures the time and peak memory of `sectionbot audit` on long logs."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path

from sqlalchemy import insert

from benchmarks.figures import row
from sectionbot.audit.chain import GENESIS, chained_row
from sectionbot.audit.entry import Actor, Entry, Event
from sectionbot.keys import SigningKey
from sectionbot.store.audit_table import AuditRow
from sectionbot.store.database import Database

KEY = SigningKey.generate()
SIZES = (10_000, 100_000)
COMMANDS = {
    "verify": "verify",
    "verify with the public key": f"verify --public-key {KEY.public.text}",
    "export as JSON": "export --format json --since 2026-01-01 --until 2099-01-01",
    "export as CSV": "export --format csv",
    "export of one day": "export --since 2026-01-02 --until 2026-01-02",
    "report": "report",
}
APPROVERS = tuple(
    Actor(id=f"U0{n}", name=n, email=f"{n}@example.com", qualification="@release") for n in ("ana", "bob")
)
# Linux counts the parent's memory at the fork in a child's peak, so a small process starts each command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""


def history() -> Iterator[Entry]:
    """Makes an offer every five minutes, each with two approvals, a release and an outcome."""
    for number in count():
        offer = Entry(
            event=Event.OFFER,
            at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=5 * number),
            offer_id=str(number),
            airflow="prod",
            dag_id=f"release_{number % 200}",
            run_id=f"manual__{number}",
            section="production",
            label="Deploy to production",
            subject="billing-api",
            details={"Build": f"1.4.{number}", "Change": f"https://git.example.com/pull/{number}"},
            preview=("migrate", "deploy", "smoke_test"),
            dag_version="7",
            policy="releases",
            policy_text='name = "releases"\ndags = ["release_*"]\napprovers = ["@release"]\napprovals = 2',
        )
        yield offer
        for person in APPROVERS:
            yield offer.model_copy(update={"event": Event.APPROVAL, "person": person, "reason": f"CHG-{number}"})
        yield offer.model_copy(update={"event": Event.RELEASE, "approvers": APPROVERS})
        yield offer.model_copy(update={"event": Event.OUTCOME, "outcome": "succeeded" if number % 50 else "failed"})


async def fill(url: str, size: int) -> None:
    database = Database(url)
    await database.migrate()
    entries, previous = enumerate(islice(history(), size), 1), GENESIS
    while batch := list(islice(entries, 5000)):
        rows = []
        for number, entry in batch:
            rows.append(chained_row(entry, number, previous, KEY))
            previous = rows[-1]["hash"]
        async with database.transaction() as session:
            await session.execute(insert(AuditRow), rows)
    await database.aclose()


async def measure(folder: Path) -> None:
    small, large = [await _run_commands(folder, size) for size in SIZES]
    for what in COMMANDS:
        cells = (f"{seconds:.1f} s of CPU, {peak:.0f} MB" for seconds, peak in (large[what], small[what]))
        slower = f"{large[what][0] / small[what][0]:.1f}x the time"
        row(f"Audit {what}, {SIZES[1]:,} entries beside {SIZES[0]:,}", next(cells), next(cells), slower)


async def _run_commands(folder: Path, size: int) -> dict[str, tuple[float, float]]:
    """Returns the processor time and the peak memory of each command."""
    url, config = f"sqlite:///{folder}/audit_{size}.db", folder / "audit.toml"
    config.touch()
    await fill(url, size)
    figures = {}
    for what, arguments in COMMANDS.items():
        command = [sys.executable, "-m", "sectionbot", "audit", *arguments.split(), "--config", str(config)]
        usage = await asyncio.to_thread(
            subprocess.check_output,
            [sys.executable, "-c", MEASURE, *command],
            env=os.environ | {"SECTIONBOT_DATABASE": url},
        )
        seconds, peak = map(float, usage.split())
        figures[what] = seconds, peak
    return figures
