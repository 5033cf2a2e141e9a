"""Builds environments outside the checkout, and runs the command that is installed there."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from sectionbot.demo import processes

ROOT = Path(__file__).parents[2]
SCRIPT = (ROOT / "scripts/environment.sh").read_text()
PUBLISHED_BEFORE = re.search(r"PUBLISHED_BEFORE=(\S+)", SCRIPT)[1]
# Each Airflow gets the libraries of its day, because 3.2.2 does not start with later ones.
AIRFLOWS = {version("apache-airflow"): PUBLISHED_BEFORE} | dict(re.findall(r"([\d.]+)@([\d-]+)", SCRIPT))


def uv(*arguments, cwd):
    done = subprocess.run([sys.executable, "-m", "uv", *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "bin/python"
        uv("venv", "--python", sys.executable, folder, cwd=folder.parent)

    def install(self, *requirements, before=PUBLISHED_BEFORE):
        self.pip("install", "--exclude-newer", before, *requirements)

    def pip(self, *arguments):
        return uv("pip", *arguments, "--python", self.python, cwd=self.folder)

    @property
    def packages(self):
        return set(self.pip("list", "--format", "freeze").split())


class Shell:
    """A user's terminal in `folder`, which sees nothing of the checkout."""

    def __init__(self, environment, folder, variables):
        self.folder = folder
        self.variables = {
            "PATH": f"{environment.python.parent}{os.pathsep}{os.defpath}",
            "SECTIONBOT_HEALTH_ADDRESS": f"127.0.0.1:{processes.free_port()}",
            **variables,
        }

    async def run(self, *command):
        options = {"cwd": self.folder, "env": self.variables, "stdin": subprocess.DEVNULL}
        return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, **options)

    async def sectionbot(self, *arguments):
        done = await self.run("sectionbot", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    async def set_up(self, airflow):
        self.variables["SECTIONBOT_AIRFLOW__PROD__PASSWORD"] = airflow.password
        login = ("--url", airflow.url, "--username", airflow.username)
        await self.sectionbot("init", *login, "--channel", "#deploys", "--approver", "@approvers")
        assert (await self.sectionbot("doctor")).endswith("0 failures, 0 warnings.\n")

    @asynccontextmanager
    async def serving(self):
        bot = await asyncio.create_subprocess_exec("sectionbot", "serve", cwd=self.folder, env=self.variables)
        try:
            yield
        finally:
            if bot.returncode is None:
                bot.terminate()
            await bot.wait()
        assert bot.returncode == 0
