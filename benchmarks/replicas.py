"""Starts processes of the bot, kills them, and starts them again."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Self

from sectionbot.demo import processes
from tests.support.keys import BOT_ENVIRONMENT


@dataclass
class Replica:
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def is_up(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"A replica ended by itself:\n{self.log.read_text()[-2000:]}")
        return "sectionbot has started" in self.log.read_text()

    @property
    def leads(self) -> bool:
        text = self.log.read_text()
        return text.rfind("now watches Airflow") > text.rfind("lost its claim")


class Replicas:
    def __init__(self, config: Path, slack: Mapping[str, str], count: int) -> None:
        self._config = config
        self._environment = {**processes.environment_without("SLACK_", "SECTIONBOT_"), **BOT_ENVIRONMENT, **slack}
        self._logs: list[Path] = []
        self._replicas = [self._start() for _ in range(count)]
        self._leaderless_since: float | None = None
        self.kills = self.leader_kills = 0
        self.takeovers: list[float] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(processes.end, [each.process for each in self._replicas])

    @property
    def pids(self) -> list[int]:
        return [each.process.pid for each in self._replicas]

    async def kill_now_and_then(self, seconds: float, random: Random) -> None:
        """Kills any replica that has started, as long as another is there to take over."""
        while True:
            due = time.monotonic() + random.uniform(0.5, 1.5) * seconds
            while time.monotonic() < due or len(up := [each for each in self._replicas if each.is_up]) < 2:
                self._time_the_takeover()
                await asyncio.sleep(0.1)
            victim = random.choice(up)
            if victim.leads:
                self.leader_kills += 1
                self._leaderless_since = time.monotonic()
            victim.process.kill()
            victim.process.wait()
            self.kills += 1
            self._replicas[self._replicas.index(victim)] = self._start()

    def summary(self) -> str:
        times = self.takeovers or [0]
        crashes = sum(log.read_text().count("Traceback") for log in self._logs)
        return (
            f"{self.kills} kills, {self.leader_kills} of them of the leader. "
            f"Takeover: median {statistics.median(times):.1f} s, longest {max(times):.1f} s. {crashes} tracebacks."
        )

    def _time_the_takeover(self) -> None:
        if self._leaderless_since and any(each.leads for each in self._replicas):
            self.takeovers.append(time.monotonic() - self._leaderless_since)
            self._leaderless_since = None

    def _start(self) -> Replica:
        self._logs.append(log := self._config.with_name(f"replica_{len(self._logs)}.log"))
        command = [sys.executable, "-m", "benchmarks.replica", str(self._config)]
        return Replica(processes.spawn(command, self._environment, log), log)
