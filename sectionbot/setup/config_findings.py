"""Words what `sectionbot check` and `sectionbot doctor` find in each config file."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from sectionbot.bot.config.settings import Settings
from sectionbot.policies.cases import Cases, Workspace
from sectionbot.policies.findings import findings, is_problem
from sectionbot.policies.policy import Share
from sectionbot.views.check_wording import word_failed_case, word_finding, word_foreign_case


@dataclass(frozen=True)
class Remark:
    text: str
    is_problem: bool = True


def remarks_on_policies(config: Path, settings: Settings) -> Iterator[Remark]:
    yield from (Remark(each.error) for each in settings.included if each.error)
    for file, policies in groupby(settings.policy, lambda policy: policy.share.file):
        path = config.parent / file if file else config
        for finding in findings(list(policies), list(settings.airflow)):
            yield Remark(f"{path}: {word_finding(finding)}", is_problem(finding))
    if not settings.policy and not any(each.error for each in settings.included):
        yield Remark(f"{config}: there is no [[policy]], so nobody may release anything.")


def remarks_on_cases(config: Path, settings: Settings, cases_file: Path, cases: Cases) -> Iterator[Remark]:
    """The main cases may ask about any Dag. A team's cases have their own groups, and ask about its own Dags."""
    files = [(cases_file, cases, Share(), settings.policy)]
    files += [
        (config.parent / each.include.file, each.content, each.include.share, tuple(each.policies))
        for each in settings.included
        if each.content and each.content.case
    ]
    for path, content, share, policies in files:
        workspace = Workspace(policies, list(settings.airflow), settings.airflow_users, content.groups)
        for position, case in enumerate(content.case, 1):
            if not share.holds(case.dag):
                yield Remark(f"{path}: {word_foreign_case(position, case)}")
            elif not (explanation := workspace.explain(case)).bears_out(case):
                yield Remark(f"{path}: {word_failed_case(position, case, explanation)}")
