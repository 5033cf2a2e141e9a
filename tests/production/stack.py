"""Starts Airflow as teams run it: with PostgreSQL, Dags from git, and Celery workers on Redis."""

import json
import os
import subprocess
from contextlib import contextmanager

from redis import Redis
from redis.exceptions import ConnectionError as RedisIsDown
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from sectionbot.demo import processes
from sectionbot.demo.airflow import COMPONENTS, LocalAirflow
from tests.support.real_airflow import SETTINGS

WORKER = {"celery": ["worker", "--skip-serve-logs", "--concurrency", "2", "--without-mingle", "--without-gossip"]}


class Repository:
    """A git repository on this machine, which no person's git settings reach."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self._git("init", "--initial-branch", "main")

    def commit(self, files):
        """Commits these files, given as {name: text}, and returns the commit's hash."""
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self._git("add", "--all")
        self._git("-c", "user.name=Dev", "-c", "user.email=dev@example.com", "commit", "--message", "Change")
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments):
        environment = processes.environment_without("GIT_") | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *arguments], cwd=self.folder, env=environment, text=True).strip()


@contextmanager
def redis_server(folder):
    port = processes.free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder]
    server = processes.spawn(command, os.environ, folder / "redis.log")
    try:
        patiently = Retrying(
            retry=retry_if_exception_type(RedisIsDown), stop=stop_after_delay(30), wait=wait_fixed(0.1)
        )
        with Redis("127.0.0.1", port) as client:
            patiently(client.ping)
        yield f"redis://127.0.0.1:{port}/0"
    finally:
        processes.end([server])


@contextmanager
def production_airflow(folder, database, repository):
    bundle = {
        "name": "company",
        "classpath": "airflow.providers.git.bundles.git.GitDagBundle",
        "kwargs": {"repo_url": str(repository.folder), "tracking_ref": "main", "refresh_interval": 1},
    }
    with redis_server(folder) as broker:
        environment = SETTINGS | {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CELERY__BROKER_URL": broker,
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([bundle]),
            "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(folder / "bundles"),
            # A commit shows once the file is parsed again, so that must happen soon.
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "2",
        }
        components = {name: flags for name, flags in (COMPONENTS | WORKER).items() if name != "triggerer"}
        with LocalAirflow(folder / "airflow", database=database, environment=environment, components=components) as up:
            yield up
