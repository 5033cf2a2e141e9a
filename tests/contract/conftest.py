"""Each test here runs on the fake Airflow, as an old and a new version, and on the real one."""

from contextlib import aclosing

import pytest

from sectionbot.airflow_client.client import connect
from sectionbot.airflow_client.settings import AirflowSettings
from tests.support.fake_airflow import FakeAirflow, Marker, Task
from tests.support.real_runs import PRELUDE, RealRun

SOURCE = f"""{PRELUDE}
from airflow.sdk import Param
with DAG("contract"):
    gate = OnDemandSectionOperator(task_id="gate", label="Deploy", details={{"Build": "41"}})
    step("build") >> gate >> work.override(task_id="load").expand(x=[1, 2]) >> step("smoke")

with DAG("contract_unfinished"):
    step("first") >> step("second")

with DAG("contract_runbook", params={{"rows": Param(5, type="integer", description="How many")}}):
    up, down = step("up"), step("down")
    step("other") >> up >> step("use") >> down.as_teardown(setups=up)
"""


class World:
    """`held_run` makes a run of contract_unfinished whose first task stays running until `finish`."""

    def __init__(self, settings, new_run, held_run):
        self.settings, self.new_run, self.held_run = settings, new_run, held_run
        self.read_only_run = new_run()


@pytest.fixture(scope="module")
def real_world(airflow):
    airflow.add_dags("contract", SOURCE, ["contract", "contract_unfinished", "contract_runbook"])
    settings = AirflowSettings(url=airflow.url, username=airflow.username, password=airflow.password)

    def new_run():
        return RealRun(airflow, "contract").settle()

    def held_run():
        run = RealRun(airflow, "contract_unfinished", held="first")
        run.wait(lambda: run.executed)
        return run

    return World(settings, new_run, held_run)


@pytest.fixture
async def fake_world(request):
    async with FakeAirflow(version=request.node.callspec.params["world"].removeprefix("fake-")) as airflow:
        gate = Marker(label="Deploy", details={"Build": "41"})
        dag = airflow.add_dag("contract", "build >> gate >> load >> smoke", gate=gate, load=Task(width=2))
        unfinished = airflow.add_dag("contract_unfinished", "first >> second")
        ends = {"up": Task(setup=True), "down": Task(teardown=True)}
        runbook = airflow.add_dag("contract_runbook", "other >> up >> use >> down; up >> down", **ends)
        runbook.params = {"rows": {"value": 5, "schema": {"type": "integer"}, "description": "How many"}}
        yield World(airflow.settings, dag.run, lambda: unfinished.run(hanging={"first"}))


@pytest.fixture(params=["fake-3.3.2", "fake-3.4.1", pytest.param("real", marks=pytest.mark.airflow)])
def world(request):
    return request.getfixturevalue("real_world" if request.param == "real" else "fake_world")


@pytest.fixture
def run(world):
    return world.read_only_run


@pytest.fixture
async def client(world):
    async with aclosing(connect(world.settings)) as client:
        yield client
