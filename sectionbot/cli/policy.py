"""`sectionbot check`, `explain` and `schema`. None of them needs a secret or a network."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sectionbot.cli.options import DEFAULT_CONFIG, Config

if TYPE_CHECKING:
    from sectionbot.policies.cases import Cases, Workspace

CasesFile = Annotated[
    Path | None, typer.Option("--cases", help="Example cases. Default: sectionbot.cases.toml beside sectionbot.toml.")
]


def check(config: Config = DEFAULT_CONFIG, cases_file: CasesFile = None) -> None:
    """Check the config offline and run its example cases. Exits with 1 on any problem."""
    from sectionbot.policies.findings import findings
    from sectionbot.views.check_wording import word_failed_case, word_finding, word_summary

    workspace, cases, cases_file = _load(config, cases_file)
    problems = [f"{config}: {word_finding(finding)}" for finding in findings(workspace.policies, workspace.airflows)]
    if not workspace.policies:
        problems.append(f"{config}: there is no [[policy]], so nobody may release anything.")
    if not workspace.airflows:
        problems.append(f"{config}: there is no [airflow.NAME] table, so the bot cannot start.")
    for position, case in enumerate(cases.case, 1):
        explanation = workspace.explain(case)
        if not explanation.bears_out(case):
            problems.append(f"{cases_file}: {word_failed_case(position, case, explanation)}")
    for line in (*problems, word_summary(len(workspace.policies), len(cases.case), len(problems))):
        typer.echo(line)
    if problems:
        raise typer.Exit(1)


def explain(
    person: Annotated[str, typer.Option(help="Who approves: an email or a Slack id.")],
    dag: Annotated[str, typer.Option(help="The Dag's id.")],
    action: Annotated[str, typer.Option(help="section, answer, trigger or retry.")] = "section",
    section: Annotated[str, typer.Option(help="The id of the marker, or of the task that asks.")] = "",
    subject: Annotated[str | None, typer.Option(help="The offer's subject.")] = None,
    airflow: Annotated[str | None, typer.Option(help="The Airflow's name. Default: the first.")] = None,
    group: Annotated[list[str] | None, typer.Option(help="A user group of theirs. Repeatable.")] = None,
    at: Annotated[str | None, typer.Option(help="'2026-12-24 18:00' in the policy's time zone. Default: now.")] = None,
    approved_by: Annotated[list[str] | None, typer.Option(help="An earlier approver. Repeatable.")] = None,
    delegated: Annotated[list[str] | None, typer.Option(help="APPROVER=DELEGATE. Repeatable.")] = None,
    triggered_by: Annotated[str | None, typer.Option(help="The Airflow user who triggered the run.")] = None,
    requested_by: Annotated[list[str] | None, typer.Option(help="An author of the change. Repeatable.")] = None,
    reason: Annotated[str | None, typer.Option(help="The reason that they give.")] = None,
    confirmation: Annotated[str | None, typer.Option(help="The confirmation that they type.")] = None,
    config: Config = DEFAULT_CONFIG,
    cases_file: CasesFile = None,
) -> None:
    """Show each rule's verdict on one approval. Groups come from --group and the cases file, not from Slack."""
    from sectionbot.bot.config.errors import validate
    from sectionbot.policies.cases import Question
    from sectionbot.views.check_wording import word_explanation

    asked = {
        "person": person,
        "groups": group or (),
        "dag": dag,
        "action": action,
        "section": section,
        "subject": subject,
        "airflow": airflow,
        "at": at,
        "approved_by": approved_by or (),
        "delegated": {away: to for away, _, to in (each.partition("=") for each in delegated or ())},
        "triggered_by": triggered_by,
        "requested_by": requested_by or (),
        "reason": reason,
        "confirmation": confirmation,
    }
    question = validate("the options", Question, asked)
    workspace, _, _ = _load(config, cases_file)
    typer.echo(word_explanation(workspace.explain(question, datetime.now(UTC))))


def schema(cases: Annotated[bool, typer.Option("--cases", help="For the cases file instead.")] = False) -> None:
    """Print the config's JSON Schema, for editors."""
    from sectionbot.bot.config.schema import toml_schema
    from sectionbot.bot.config.settings import Settings
    from sectionbot.policies.cases import Cases

    typer.echo(json.dumps(toml_schema(Cases if cases else Settings), indent=2))


def _load(config: Path, cases_file: Path | None) -> tuple["Workspace", "Cases", Path]:
    from sectionbot.bot.config.errors import parse_toml, read_text, validate
    from sectionbot.bot.config.settings import load_settings
    from sectionbot.policies.cases import Cases, Workspace

    settings = load_settings(config, offline=True)
    path = cases_file or config.with_suffix(".cases.toml")
    cases = validate(path, Cases, parse_toml(path, read_text(path))) if cases_file or path.exists() else Cases()
    return Workspace(settings.policy, list(settings.airflow), settings.airflow_users, cases.groups), cases, path
