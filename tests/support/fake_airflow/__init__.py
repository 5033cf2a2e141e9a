"""An in-memory Airflow on loopback. tests/contract holds it to the real one.

async with FakeAirflow() as airflow:
    dag = airflow.add_dag("release", "build >> gate >> deploy >> smoke", gate=Marker(label="Deploy"))
    run = dag.run()                      # finished, with the section skipped
    client = connect(airflow.settings)
    ...
    assert run.executed == ["build", "deploy", "smoke"]
"""

from tests.support.fake_airflow.dags import Marker, Task
from tests.support.fake_airflow.hitl import Asking
from tests.support.fake_airflow.server import FakeAirflow

__all__ = ["Asking", "FakeAirflow", "Marker", "Task"]
