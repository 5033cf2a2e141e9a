"""Measures the processor time of `sectionbot check` on configs of several shapes."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.figures import row, spread

POLICIES = 2000
TEAMS = 100
SAMPLES = 5
HEAD = '[airflow.prod]\nurl = "http://127.0.0.1:1"\nusername = "sectionbot"\n'
# Each shape gives the keys by which the policy with this number matches.
SHAPES: dict[str, Callable[[int], str]] = {
    "a prefix each": lambda n: f'dags = ["service{n}_*", "legacy_{n}"]',
    "a suffix each": lambda n: f'dags = "*_service{n}"',
    "one Dag, a subject each": lambda n: f'dags = "close_period"\nsubjects = "E{n}/*"',
    "exceptions before a stricter rule": lambda n: f'dags = "{"*" if n == POLICIES - 1 else f"service{n}_*"}"',
    "a word inside each": lambda n: f'dags = "*_service{n}_*"',
}


def policy(number: int, matching: str) -> str:
    rules = f"approvals = {3 if number == POLICIES - 1 else 1 + number % 2}\nself_approval = false"
    people = f'channel = "#team-{number % TEAMS}"\napprovers = ["@team-{number}", "lead{number}@example.com"]'
    times = 'timezone = "Europe/Berlin"\nwindows = ["mon-fri 9:00-17:00"]\nremind_after = "4h"'
    return f'[[policy]]\nname = "policy {number}"\n{matching}\n{people}\n{rules}\n{times}\n'


def with_teams(folder: Path) -> str:
    for team in range(TEAMS):
        own = (policy(number, f'dags = "*_service{number}"') for number in range(team, POLICIES, TEAMS))
        (folder / f"team{team}.toml").write_text("".join(own))
    return "".join(f'[[include]]\nfile = "team{team}.toml"\ndags = "team{team}_*"\n' for team in range(TEAMS))


def seconds_to_check(config: Path) -> float:
    command = [sys.executable, "-m", "sectionbot", "check", "--config", str(config)]
    before = os.times()
    said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    after = os.times()
    assert f"Checked {POLICIES} policies" in said
    return after.children_user + after.children_system - before.children_user - before.children_system


async def measure(folder: Path) -> None:
    texts = {name: "".join(policy(number, keys(number)) for number in range(POLICIES)) for name, keys in SHAPES.items()}
    config = folder / "policies.toml"
    for name, text in (texts | {f"in {TEAMS} included files": with_teams(folder)}).items():
        config.write_text(HEAD + text)
        row(f"`check` of {POLICIES:,} policies, {name}", spread([seconds_to_check(config) for _ in range(SAMPLES)]))
