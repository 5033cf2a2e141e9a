"""`sectionbot audit`. These commands only read, and need no secret but the database's."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sectionbot.cli.options import DEFAULT_CONFIG, Config

if TYPE_CHECKING:
    from sectionbot.audit.reading import Filters
    from sectionbot.audit.verify import Verification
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
    TABLES = "tables"


@app.command()
def verify(
    head: Annotated[
        list[str] | None, typer.Option(help="A head from a release's card or an earlier verify. Repeatable.")
    ] = None,
    public_key: Annotated[
        list[str] | None, typer.Option(help="A public key from `sectionbot keygen`. Repeat it for earlier keys.")
    ] = None,
    unsigned_through: Annotated[int, typer.Option(min=0, help="The last entry from before the bot had a key.")] = 0,
    file: Annotated[Path | None, typer.Option(help="A JSON export to check in place of the database.")] = None,
    partial: Annotated[bool, typer.Option("--partial", help="The export is filtered, so it may have gaps.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Find edited, removed and reordered entries. Exits with 1 if there are any."""
    from sectionbot.audit import verify as chain
    from sectionbot.audit.signatures import Signatures
    from sectionbot.audit.verify_export import verify_export
    from sectionbot.keys import parse_public_keys

    keys = parse_public_keys(" ".join(public_key or ()))
    if (public_key or unsigned_through or partial) and not keys:
        raise typer.BadParameter("Give a key with --public-key.")
    if partial and not file:
        raise typer.BadParameter("--partial needs --file.")
    signatures = Signatures(keys, unsigned_through) if keys else None

    async def in_database() -> chain.Verification:
        async with _database(config) as database:
            return await chain.verify(database, head or (), signatures)

    result = verify_export(file, head or (), signatures, partial=partial) if file else asyncio.run(in_database())
    typer.echo("\n".join(_verdict(result, filtered_perhaps=bool(file and keys), had_head=bool(head))))
    if result.faults or (signatures and signatures.doubt):
        raise typer.Exit(1)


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
    """Write the entries to standard output, oldest first. The format `tables` writes their offers' tables as CSV."""
    from sectionbot.audit.export import export_csv, export_json, export_tables

    filters = _filters(since, until, timezone, dag, section, subject, person)
    writers = {Format.CSV: export_csv, Format.JSON: export_json, Format.TABLES: export_tables}
    asyncio.run(_write(writers[file_format], config, filters))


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


def _verdict(result: "Verification", *, filtered_perhaps: bool, had_head: bool) -> Iterator[str]:
    signatures = result.signatures
    if result.faults:
        yield from result.faults
        yield f"The audit log is broken. Faults: {result.fault_count:,}."
        if filtered_perhaps and not result.partial and result.entries < result.last_number:
            yield "If the export was filtered, pass --partial."
    elif signatures and signatures.doubt:
        yield signatures.doubt
    elif result.partial:
        yield f"Each entry is as the bot signed it. Entries: {result.entries:,}. This cannot show that none is missing."
    else:
        yield f"The audit log is intact. Entries: {result.entries:,}. Head: {result.head}"
        if signatures:
            yield f"Signed entries: {signatures.signed:,}."
        if not had_head:
            what = "a cut tail" if signatures else "a cut tail or a rewritten chain"
            yield f"To rule out {what} too, pass --head from the latest release's card."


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
        # Each batch of entries sets the collector off, which need not go through the loaded modules every time.
        gc.freeze()
        async for chunk in render(database, filters):
            # The output is bytes, so that neither the locale nor Windows changes the encoding or the line ends.
            sys.stdout.buffer.write(chunk.encode())
    sys.stdout.buffer.flush()


def _database(config: Path) -> AbstractAsyncContextManager["Database"]:
    from sectionbot.setup.database import existing_database

    # An archived copy must stay readable without being upgraded.
    return existing_database(config, any_version=True)
