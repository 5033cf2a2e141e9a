"""Measures how previews, releases and parsing grow with a Dag."""

import asyncio
import math
import subprocess
import sys

from benchmarks.figures import ratio, row, spread
from benchmarks.rig import Rig

PREVIEWS_A_RELEASE = 3
SECTIONS = {"mapped instances": ("mapped", 102, 1024), "plain tasks": ("plain", 50, 500)}
WIDE_DAGS = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from sectionbot.provider.operators import OnDemandSectionOperator

for size in (102, 1024):
    with DAG(f"bench_mapped_{size}"):
        gate = OnDemandSectionOperator(task_id="gate")
        gate >> BashOperator.partial(task_id="t").expand(bash_command=["true"] * size)
for size in (50, 500):
    with DAG(f"bench_plain_{size}"):
        gate = OnDemandSectionOperator(task_id="gate")
        gate >> [BashOperator(task_id=f"t{n}", bash_command="true") for n in range(size)]
"""
# The Dag has twenty chains of fifty tasks. Each sample is a first parse, as in Airflow's own forked processes.
PARSE = """
import os, sys, tempfile, time
from pathlib import Path

import airflow.providers.standard.operators.bash
from airflow.dag_processing.dagbag import DagBag

SOURCE = '''
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain
{imports}
with DAG("big"):
    for c in range(20):
        chain(*({second} if n == 1 else BashOperator(task_id=f"t{{c}}_{{n}}", bash_command="true") for n in range(50)))
'''
KINDS = [
    ("from sectionbot.provider.operators import OnDemandSectionOperator", 'OnDemandSectionOperator(task_id=f"m{c}")'),
    ("", 'BashOperator(task_id=f"m{c}", bash_command="true")'),
]
with tempfile.TemporaryDirectory() as folder:
    for _ in range(int(sys.argv[1])):
        for imports, second in KINDS:
            Path(folder, "big.py").write_text(SOURCE.format(imports=imports, second=second))
            if os.fork() == 0:
                began = time.perf_counter()
                assert len(DagBag(Path(folder, "big.py")).dags["big"].tasks) == 1000
                print("seconds", time.perf_counter() - began, flush=True)
                os._exit(0)
            assert os.wait()[1] == 0
"""


async def sections(rig: Rig, count: int) -> None:
    dag_ids = [f"bench_{kind}_{size}" for kind, *sizes in SECTIONS.values() for size in sizes]
    await asyncio.to_thread(rig.airflow.add_dags, "bench_wide", WIDE_DAGS, dag_ids)
    async with rig.bot(rig.config()):
        for noun, (kind, tenth, whole) in SECTIONS.items():
            small, large = [await _preview_and_release(rig, f"bench_{kind}_{size}", count) for size in (tenth, whole)]
            for what, ours, base in zip(("Preview", "Release"), large, small, strict=True):
                row(
                    f"{what} of {whole:,} {noun}, beside {tenth}",
                    spread(ours),
                    spread(base),
                    f"{ratio(ours, base)} the time",
                )


async def parsing(rig: Rig, count: int) -> None:
    command = [sys.executable, "-c", PARSE, str(count)]
    output = await asyncio.to_thread(subprocess.check_output, command, env=rig.airflow.environment, text=True)
    seconds = [float(line.split()[1]) for line in output.splitlines() if line.startswith("seconds")]
    ours, base = seconds[::2], seconds[1::2]
    row("Parsing 1,000 tasks with 20 markers, beside none", spread(ours), spread(base), f"{ratio(ours, base)} the time")


async def _preview_and_release(rig: Rig, dag_id: str, count: int) -> tuple[list[float], list[float]]:
    """The Dag is paused for the release, so that its tasks do not take the machine from the next sample."""
    previews, releases = [], []
    for _ in range(math.ceil(count / PREVIEWS_A_RELEASE)):
        await rig.api("PATCH", f"/dags/{dag_id}", {"is_paused": False})
        card = await rig.card(run_id := await rig.trigger(dag_id))
        await rig.api("PATCH", f"/dags/{dag_id}", {"is_paused": True})
        await rig.wait_until_quiet()
        previews += [await rig.time_dialog(card) for _ in range(PREVIEWS_A_RELEASE)]
        releases.append(await rig.seconds_to_clear(await rig.submit()))
        await rig.api("DELETE", f"/dags/{dag_id}/dagRuns/{run_id}")
    return previews, releases
