import gc
import os

import pytest
from freezegun import freeze_time

from sectionbot.demo import processes
from sectionbot.demo.slack import SlackStandIn
from tests.support.fake_airflow import FakeAirflow, Marker
from tests.support.keys import BOT_ENVIRONMENT
from tests.support.postgres import Postgres
from tests.support.real_airflow import configured_airflow, import_before_forking
from tests.support.statement_cache import share_compiled_statements
from tests.support.world import World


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


@pytest.fixture
async def world(tmp_path):
    async with SlackStandIn(rate_limits=False) as slack, FakeAirflow() as airflow:
        world = World(tmp_path, slack, airflow)
        yield world
        await world.close()


@pytest.fixture
def dag(world):
    """build >> gate >> deploy >> smoke"""
    return world.airflow.add_dag("release", gate=Marker(label="Deploy to production", details={"Build": "v1.2.3"}))


@pytest.fixture
def clock():
    """Starts on Monday 2026-03-02 at 10:00 UTC and ticks. List it before `world`."""
    on_real_time = ["sectionbot.demo", "slack_sdk"]  # a jump would pass for unanswered pings
    with freeze_time("2026-03-02 10:00:00", tick=True, real_asyncio=True, ignore=on_real_time) as frozen:
        yield frozen
