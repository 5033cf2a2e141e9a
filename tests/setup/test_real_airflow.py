"""This test runs `init` and `doctor` against a real Airflow."""

import pytest

from tests.support.real_runs import PRELUDE

pytestmark = pytest.mark.airflow
DAG = f"""{PRELUDE}
class Gate(OnDemandSectionOperator):
    custom_operator_name = "Our gate"


with DAG("doctor_sample"):
    step("build") >> OnDemandSectionOperator(task_id="plain") >> step("deploy") >> Gate(task_id="own") >> step("tell")
"""


async def test_init_finds_the_markers_and_doctor_tells_the_roles_apart(airflow, sectionbot, monkeypatch):
    airflow.add_dags("doctor_sample", DAG, ["doctor_sample"])
    monkeypatch.setenv("SECTIONBOT_AIRFLOW__PROD__PASSWORD", airflow.passwords["user"])
    options = ["--url", airflow.url, "--username", "user", "--channel", "deploys", "--approver", "@approvers"]
    found = [line.split() for line in (await sectionbot("init", *options)).stdout.splitlines()]
    assert [line[1] for line in found if line[0] == "doctor_sample"] == ["own", "plain"]

    report = (await sectionbot("doctor")).stdout
    assert "may read runs, write XComs and clear tasks" in report and "is installed" in report, report
    assert 'prod: doctor_sample / own: "default" decides.' in report

    monkeypatch.setenv("SECTIONBOT_AIRFLOW__PROD__USERNAME", "viewer")
    monkeypatch.setenv("SECTIONBOT_AIRFLOW__PROD__PASSWORD", airflow.passwords["viewer"])
    result = await sectionbot("doctor")
    assert result.exit_code == 1
    for action in ("create XComs", "delete XComs", "clear tasks"):
        assert f"FAIL  The account may not {action}." in result.stdout
