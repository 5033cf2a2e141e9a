import gc
import os

import pytest

from sectionbot.demo import processes
from tests.support.keys import BOT_ENVIRONMENT
from tests.support.postgres import Postgres
from tests.support.real_airflow import configured_airflow, import_before_forking
from tests.support.statement_cache import share_compiled_statements


def pytest_configure():
    # Slack's SDK ignores NO_PROXY, and every server here is on loopback.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(BOT_ENVIRONMENT)
    share_compiled_statements()
    # An Airflow that a test is done with need not end in good order, which takes it 8 seconds.
    processes.GRACE_SECONDS = 1


def pytest_collection_modifyitems(items):
    """One Airflow at a time: tests that start their own go before the shared one is up."""
    items.sort(key=lambda item: (not item.get_closest_marker("own_airflow"), bool(item.get_closest_marker("airflow"))))


def pytest_runtest_setup():
    """A collection over all that earlier tests left behind can outlast the 3 seconds that Slack gives a click."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def airflow(request, tmp_path_factory):
    if home := os.environ.get("SECTIONBOT_TEST_AIRFLOW_HOME"):
        yield configured_airflow(home)
        return
    database = request.getfixturevalue("postgres").new_database()
    home = tmp_path_factory.mktemp("airflow")
    import_before_forking(home)
    with configured_airflow(home, database) as started:
        yield started
