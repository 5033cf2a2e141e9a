"""Where and when things go wrong."""

import asyncio
from collections import Counter


class Killed(BaseException):
    """Like SIGKILL, this passes every handler of the bot."""


class Chaos:
    def __init__(self, random, *, kills=0.0, faults=0.0, kill_at=None, writes=()):
        """`kills` and `faults` are chances at each point. `kill_at` numbers one point to be killed at.

        `writes` holds the faults of the first writes to Airflow, None for one that works.
        """
        self.random = random
        self.kills, self.faults, self.kill_at = kills, faults, kill_at
        self.writes = list(writes)
        self.dead = False
        self.points = []
        self.struck = Counter()

    def calm(self):
        self.kills, self.faults, self.kill_at = 0, 0, None

    async def turn(self):
        """Lets other tasks overtake this one. A dead process does nothing more."""
        for _ in range(self.random.choice((0, 0, 1, 4, 20))):
            await asyncio.sleep(0)
        self.stay_dead()

    def stay_dead(self):
        if self.dead:
            raise Killed

    def point(self, name, weight=1.0):
        self.stay_dead()
        self.points.append(name)
        if len(self.points) == self.kill_at or self.random.random() < self.kills * weight:
            self.dead = True
            self.struck[f"kill {name}"] += 1
            raise Killed

    def fault(self, where, kinds, weight=1.0):
        if self.random.random() >= self.faults * weight:
            return None
        kind = self.random.choice(kinds)
        self.struck[f"{where}: {kind}"] += 1
        return kind
