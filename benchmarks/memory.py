"""Measures one process's memory over many releases. It uses the fake Airflow, since a real one would take hours."""

import asyncio
from pathlib import Path

from benchmarks.figures import megabytes, row
from benchmarks.replicas import Replicas
from benchmarks.rig import PATIENCE, approve, write_config
from sectionbot.demo.slack import SlackStandIn
from tests.support.fake_airflow import FakeAirflow

RELEASES = 1000
READINGS = 4
AT_ONCE = 10


async def measure(folder: Path) -> None:
    async with SlackStandIn(rate_limits=False) as slack, FakeAirflow() as airflow:
        people = [slack.add_person(f"Voter{number}") for number in range(AT_ONCE)]
        slack.add_group("approvers", *people)
        channel = slack.add_channel("cards")
        dag = airflow.add_dag("bench_memory")
        config = write_config(folder, "sqlite:///memory.db", airflow.url, airflow.username, airflow.password)

        async def release(number: int) -> None:
            person, run = people[number % AT_ONCE], dag.run(f"run_{number:05}")
            card = await slack.message(channel, run.run_id, within=PATIENCE)
            await approve(person, card)
            await slack.shows(card, "Succeeded", within=PATIENCE)
            # Old cards and runs would make the stand-ins slower with each release.
            slack.delete(card)
            run.delete()

        readings = []
        async with Replicas(config, slack.environment, 1) as replicas:
            for done in range(AT_ONCE, RELEASES + 1, AT_ONCE):
                await asyncio.gather(*map(release, range(done - AT_ONCE, done)))
                if done % (RELEASES // READINGS) == 0:
                    readings.append(f"{megabytes(replicas.pids[0]):.0f}")
        row(f"Memory after each {RELEASES // READINGS} of {RELEASES:,} releases", f"{', '.join(readings)} MB")
