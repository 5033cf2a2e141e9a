"""Two Airflows in one config, with the same Dag id and run id in both."""

import json

from tests.support.fake_airflow import FakeAirflow
from tests.support.world import policy


async def test_each_airflow_has_its_own_card_policy_and_release(world, sectionbot):
    async with FakeAirflow() as other:
        login = f'username = "{other.username}"\npassword = "{other.password}"'
        await world.start(
            f'[airflow.eu-prod]\nurl = "{other.url}"\npublic_url = "https://eu.example.com"\n{login}',
            policy('airflows = ["eu-*"]', name="europe", approvers='["@security"]'),
            policy('airflows = ["test"]'),
        )
        here, there = (airflow.add_dag("release").run("nightly") for airflow in (world.airflow, other))
        card_here, card_there = await world.card("test · "), await world.card("eu-prod · ")
        assert f"{world.airflow.url}/dags/release/runs/nightly" in str(card_here.links)
        assert "https://eu.example.com/dags/release/runs/nightly" in str(card_there.links)

        await world.vote(world.cy, card_there)
        await world.slack.shows(card_there, "Succeeded")
        assert (here.executed, there.executed) == (["build"], ["build", "deploy", "smoke"])
        assert "Waiting for approval" in card_here and "@approvers" in card_here
        assert [(entry.airflow, entry.policy) for entry in await world.audit("release")] == [("eu-prod", "europe")]
        await world.stop()

        listed = json.loads((await sectionbot("list", "--all", "--json")).stdout)
        assert {offer["airflow"]: offer["state"] for offer in listed} == {"test": "waiting", "eu-prod": "succeeded"}
        report = (await sectionbot("doctor")).stdout
        assert "could be copied to this one" in report and "AIRFLOW_NAME=eu-prod" in report
        assert 'test: release / gate: "deploys" decides.' in report
        assert 'eu-prod: release / gate: "europe" decides.' in report
