"""The real Airflow that the tests share. Run this module to keep one up between test runs."""

import os
import signal
import sys
from pathlib import Path

from sectionbot.demo.airflow import LocalAirflow
from tests.support.keys import AIRFLOW_ENVIRONMENT
from tests.support.postgres import Postgres

SETTINGS = {
    **AIRFLOW_ENVIRONMENT,
    "AIRFLOW__SECTIONBOT__RUN_IN_AIRFLOW": "plugin_*,*.exempt_*",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
}

# Each task is a fork of the scheduler, which loads the plugins first. What they import, no task has to import again.
PLUGIN_THAT_IMPORTS = """
import airflow.dag_processing.dagbag
import airflow.providers.standard.decorators.python
import sectionbot.provider.operators
"""


def import_before_forking(home):
    """The benchmarks, the demo and the tests of installing go without this."""
    (folder := Path(home, "plugins")).mkdir()
    (folder / "import_early.py").write_text(PLUGIN_THAT_IMPORTS)


def configured_airflow(home, database=None):
    python = os.environ.get("SECTIONBOT_TEST_AIRFLOW_PYTHON", sys.executable)
    # A test run that joins a kept Airflow finds its database here.
    kept = Path(home, "database.url")
    if database:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(database)
    elif kept.exists():
        database = kept.read_text()
    return LocalAirflow(Path(home), database=database, python=python, environment=SETTINGS)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    home = Path(sys.argv[1]).resolve()
    with Postgres() as postgres, configured_airflow(home, postgres.new_database()):
        print(f"export SECTIONBOT_TEST_AIRFLOW_HOME={home}", flush=True)
        signal.pause()
