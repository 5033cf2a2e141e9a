"""Runs a module's scenarios side by side, since each spends most of its time waiting for Airflow."""

import asyncio
import textwrap
from contextlib import aclosing
from uuid import uuid4

import pytest

from sectionbot.airflow_client.client import connect
from sectionbot.airflow_client.settings import AirflowSettings
from tests.shapes.trial import PRELUDE, Trial


def unique(name):
    """Returns a new Dag id, because an earlier test run may have used the same Airflow."""
    return f"{name}_{uuid4().hex[:6]}"


def dag_source(dag_id, body, arguments=""):
    return f"\nwith DAG({dag_id!r}, {arguments}):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"


async def play(airflow, scripts):
    """Gives each script a Trial of its Dag. Returns what each raised, or None."""
    settings = AirflowSettings(url=airflow.url, username=airflow.username, password=airflow.password, timeout=90)
    async with aclosing(connect(settings)) as client:
        plays = (_play_one(script, Trial(airflow, client, dag_id)) for dag_id, script in scripts.items())
        return await asyncio.gather(*plays, return_exceptions=True)


async def _play_one(script, trial):
    try:
        await script(trial)
    finally:
        for hold in trial.folder.parent.glob("*/hold *"):  # a held task takes one of the executor's few slots
            hold.unlink()


class Scenarios:
    def __init__(self, name, prelude="", play=play):
        self._play_scripts = play
        self._name, self._prelude = name, PRELUDE + prelude
        self._scenarios, self._faults = {}, None

    def __call__(self, body, arguments=""):
        """Decorates an async function of a Trial. `body` is what stands inside its `with DAG(...)`."""

        def add(script):
            self._scenarios[script.__name__] = script, body, arguments
            return script

        return add

    def as_test(self):
        """Returns one test for each scenario. The first of them plays all that pytest has selected."""

        @pytest.mark.airflow
        @pytest.mark.parametrize("name", self._scenarios)
        def test(airflow, request, name):
            if self._faults is None:
                items = (item for item in request.session.items if getattr(item, "obj", None) is test)
                names = [item.callspec.params["name"] for item in items]
                self._faults = dict(zip(names, self._play(airflow, names), strict=True))
            if fault := self._faults[name]:
                raise fault

        return test

    def _play(self, airflow, names):
        file, source, scripts = unique(self._name), self._prelude, {}
        for name in names:
            script, body, arguments = self._scenarios[name]
            source += dag_source(f"{file}.{name}", body, arguments)
            scripts[f"{file}.{name}"] = script
        airflow.add_dags(file, source, scripts)
        return asyncio.run(self._play_scripts(airflow, scripts))
