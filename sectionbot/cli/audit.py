"""`sectionbot audit`. These commands only read, and need no secret but the database's."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sectionbot.cli.options import DEFAULT_CONFIG, Config

if TYPE_CHECKING:
    from sectionbot.audit.reading import Filters
    from sectionbot.store.database import Database

app = typer.Typer(help="Verify, export and report on the audit log.", no_args_is_help=True)

Since = Annotated[str | None, typer.Option(help="The first day, 2026-09-01, or a date and time.")]
Until = Annotated[str | None, typer.Option(help="The last day, included, or a date and time.")]
Zone = Annotated[str, typer.Option(help="The time zone of --since and --until.")]
Dag = Annotated[str | None, typer.Option(help="A Dag id. May hold * and ?.")]
Section = Annotated[str | None, typer.Option(help="A marker's task id. May hold * and ?.")]
Subject = Annotated[str | None, typer.Option(help="A subject. May hold * and ?.")]
Person = Annotated[str | None, typer.Option(help="An email, a Slack id or a full name.")]


class Format(StrEnum):
    CSV = "csv"
    JSON = "json"


@app.command()
def verify(
    head: Annotated[
        list[str] | None, typer.Option(help="A head from a release's card or an earlier verify. Repeatable.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Find edited, removed and reordered entries. Exits with 1 if there are any."""
    from sectionbot.audit import verify as chain

    async def run() -> chain.Verification:
        async with _database(config) as database:
            return await chain.verify(database, head or ())

    result = asyncio.run(run())
    if result.faults:
        typer.echo("\n".join([*result.faults, f"The audit log is broken. Faults: {result.fault_count:,}."]))
        raise typer.Exit(1)
    typer.echo(f"The audit log is intact. Entries: {result.entries:,}. Head: {result.head}")
    if not head:
        typer.echo("To rule out a cut tail or a rewritten chain too, pass --head from the latest release's card.")


@app.command()
def export(
    file_format: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.CSV,
    since: Since = None,
    until: Until = None,
    timezone: Zone = "UTC",
    dag: Dag = None,
    section: Section = None,
    subject: Subject = None,
    person: Person = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Write the entries to standard output, oldest first."""
    from sectionbot.audit.export import export_csv, export_json

    filters = _filters(since, until, timezone, dag, section, subject, person)
    asyncio.run(_write(export_csv if file_format is Format.CSV else export_json, config, filters))


@app.command()
def report(
    since: Since = None,
    until: Until = None,
    timezone: Zone = "UTC",
    dag: Dag = None,
    section: Section = None,
    subject: Subject = None,
    person: Person = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Write one printable HTML page to standard output: the exceptions, then every release."""
    from sectionbot.audit.report import render_report

    asyncio.run(_write(render_report, config, _filters(since, until, timezone, dag, section, subject, person)))


def _filters(since: str | None, until: str | None, timezone: str, *names: str | None) -> "Filters":
    from zoneinfo import ZoneInfo

    from sectionbot.audit.reading import Filters
    from sectionbot.policies.moments import first_instant, instant_after, normalise_zone, parse_moment

    try:
        zone = ZoneInfo(normalise_zone(timezone))
        start = None if since is None else first_instant(parse_moment(since), zone)
        end = None if until is None else instant_after(parse_moment(until), zone)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    if start and end and end <= start:
        raise typer.BadParameter("--until is not after --since.")
    return Filters(start, end, *names)


async def _write(
    render: Callable[["Database", "Filters"], AsyncIterator[str]], config: Path, filters: "Filters"
) -> None:
    async with _database(config) as database:
        async for chunk in render(database, filters):
            # The output is bytes, so that neither the locale nor Windows changes the encoding or the line ends.
            sys.stdout.buffer.write(chunk.encode())
    sys.stdout.buffer.flush()


def _database(config: Path) -> AbstractAsyncContextManager["Database"]:
    from sectionbot.setup.database import existing_database

    # An archived copy must stay readable without being upgraded.
    return existing_database(config, any_version=True)
