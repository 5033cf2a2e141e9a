"""Measures one process's memory over many releases. It uses the fake Airflow, since a real one would take hours."""

import asyncio
import time
from pathlib import Path

from benchmarks.figures import megabytes, row
from benchmarks.replicas import Replicas
from benchmarks.rig import PATIENCE, approve, write_config
from sectionbot.demo.slack import SlackStandIn
from tests.support.fake_airflow import FakeAirflow

SECONDS = 72
READINGS = 4
AT_ONCE = 10


async def measure(folder: Path) -> None:
    async with SlackStandIn(rate_limits=False) as slack, FakeAirflow() as airflow:
        people = [slack.add_person(f"Voter{number}") for number in range(AT_ONCE)]
        slack.add_group("approvers", *people)
        channel = slack.add_channel("cards")
        # In one Dag, each release would void the votes on the older runs.
        dags = [airflow.add_dag(f"bench_{number}") for number in range(AT_ONCE)]
        config = write_config(folder, "sqlite:///memory.db", airflow.url, airflow.username, airflow.password)

        async def release(number: int) -> None:
            person, run = people[number % AT_ONCE], dags[number % AT_ONCE].run(f"run_{number:05}")
            card = await slack.message(channel, run.run_id, within=PATIENCE)
            await approve(person, card)
            await slack.shows(card, "Succeeded", within=PATIENCE)
            # Old cards and runs would make the stand-ins slower with each release.
            slack.delete(card)
            run.delete()

        done, readings = 0, {}
        async with Replicas(config, slack.environment, 1) as replicas:
            began = time.monotonic()
            for reading in range(1, READINGS + 1):
                while time.monotonic() - began < SECONDS * reading / READINGS:
                    await asyncio.gather(*map(release, range(done, done + AT_ONCE)))
                    done += AT_ONCE
                readings[f"{done:,}"] = f"{megabytes(replicas.pids[0]):.0f}"
        row(f"Memory after {', '.join(readings)} releases", f"{', '.join(readings.values())} MB")
