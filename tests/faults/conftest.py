from dataclasses import replace

import pytest

from tests.scenarios.conftest import clock, dag, world

__all__ = ["clock", "dag", "world"]


@pytest.fixture(autouse=True)
def calmer_timers(world):
    """These tests wait out leases and timeouts, and loops that idle less leave the processor to the work."""
    world.pace = replace(world.pace, poll=0.1, timers=0.2, slow_checks=0.3)


@pytest.fixture
def on_postgresql(world, postgres):
    world.database_url = postgres.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def on_both_databases(request):
    if request.param == "postgresql":
        request.getfixturevalue("on_postgresql")
