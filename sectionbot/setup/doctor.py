"""Runs every check of `sectionbot doctor`, in the order in which a person would fix things."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from sectionbot.bot.config.settings import ConfigError, Settings, load_settings
from sectionbot.policies.findings import findings
from sectionbot.setup.airflow_checks import AirflowExam
from sectionbot.setup.checks import Check, failure, passed
from sectionbot.setup.coverage import check_coverage
from sectionbot.setup.database_checks import check_database
from sectionbot.setup.slack_checks import check_slack
from sectionbot.views.check_wording import word_finding

Heading = str


async def examine(config: Path) -> AsyncIterator[Heading | Check]:
    yield "Config"
    try:
        settings = load_settings(config, offline=True)
    except ConfigError as error:
        yield failure(str(error), "Correct the file, or write a first one with `sectionbot init`.")
        return
    for check in _check_config(config, settings):
        yield check
    # A missing Airflow password is no reason to leave Slack and the database unchecked.
    try:
        exams = [AirflowExam(name, table) for name, table in load_settings(config).airflow.items()]
    except ConfigError as error:
        exams = []
        yield failure(str(error), "Supply that. Airflow and the markers are checked after it.")
    yield "Database"
    yield await check_database(settings.database)
    yield "Slack"
    async for check in check_slack(settings):
        yield check
    for exam in exams:
        yield f"Airflow {exam.name}"
        async for check in exam.checks():
            yield check
    if exams:
        yield "Markers"
        for check in check_coverage(settings.policy, {exam.name: exam.markers for exam in exams}):
            yield check


def _check_config(config: Path, settings: Settings) -> Iterator[Check]:
    yield passed(f"{config} loads.")
    if not settings.policy:
        yield failure("There is no [[policy]], so nobody may release anything.", "Add one.")
    for finding in findings(settings.policy, list(settings.airflow)):
        yield failure(word_finding(finding), "Change that policy. `sectionbot check` tests the file offline.")
