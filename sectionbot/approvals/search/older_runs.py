"""Looks in Airflow for runs that are older than the bot, or that it has not read yet."""

from collections.abc import Sequence
from datetime import date, timedelta

from sqlalchemy import select

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import NotFound
from sectionbot.airflow_client.models import DagRun
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.registry import KINDS
from sectionbot.approvals.search.dates import span_of
from sectionbot.approvals.search.naming import Selection, UnknownName
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.search_keys import fold
from sectionbot.store.tables import Cursor, Offer

MOST_DAGS = 3
MOST_OF_A_DAY = 25
NEWEST = 5
LISTED = 100
SEARCHED_FOR_A_DAY = 1000


async def adopt(context: Context, viewer: Viewer, selection: Selection, words: Sequence[str]) -> bool:
    """Stores the offers of the runs that the words can mean. Returns False if there may be more runs than it read."""
    unknown = [problem for problem in selection.problems if isinstance(problem, UnknownName)]
    dags = await _dags(context, viewer, selection, words[0] if unknown and unknown[0].position == 0 else None)
    asked = [each.word for each in unknown if each.position or selection.names]
    complete = [await _adopt_in(context, *dag, selection, asked) for dag in dags[:MOST_DAGS]]
    return all(complete) and len(dags) <= MOST_DAGS


async def _dags(
    context: Context, viewer: Viewer, selection: Selection, first_word: str | None
) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    if selection.linked_dag:
        found = [selection.linked_dag]
    elif first_word and viewer.deciding:
        for name, client in context.airflows.items():
            found += [(name, dag.dag_id) for dag in await client.dags() if fold(dag.dag_id) == fold(first_word)]
    if not found and selection.names:
        query = select(Offer.airflow, Offer.dag_id).where(viewer.scope, *selection.names).distinct()
        async with context.database.read() as session:
            found = [(airflow, dag_id) for airflow, dag_id in await session.execute(query)]
    return [dag for dag in found if dag[0] in context.airflows and viewer.may_release_in(*dag)]


async def _adopt_in(context: Context, airflow: str, dag_id: str, selection: Selection, words: Sequence[str]) -> bool:
    client = context.airflows[airflow]
    dag = Offer.airflow == airflow, Offer.dag_id == dag_id
    try:
        if selection.linked_run:
            await _read(context, airflow, [await client.run(dag_id, selection.linked_run.run_id)])
            return True
        if selection.days:
            since, end = await runs_around(client, dag_id, selection.days[0]), span_of(selection.days[0])[1]
            runs = [run for run in since if is_of_day(run, selection.days[0])]
            # A day's data is often loaded by the next day's run, whose subject then names the day.
            later = [run for run in since if end < run.run_after <= end + timedelta(days=1) and run not in runs]
            await _read(context, airflow, [*newest_first(runs)[:MOST_OF_A_DAY], *newest_first(later)[-NEWEST:]])
            return len(runs) <= MOST_OF_A_DAY and len(since) < SEARCHED_FOR_A_DAY
        runs = newest_first(await client.runs(dag_id, limit=LISTED))
    except NotFound:
        return True
    if named := await _runs_named(context, airflow, dag_id, runs, words):
        await _read(context, airflow, named)
        return True
    async with context.database.read() as session:
        known_until = await session.scalar(
            select(Offer.run_after).where(*dag).order_by(Offer.run_after.desc()).limit(1)
        )
    # A person who names no run means a recent one, so runs older than the known ones are left out.
    newer = [run for run in runs if known_until is None or run.run_after > known_until]
    for run in newer[:NEWEST]:
        if await _read(context, airflow, [run]) and selection.latest and not words:
            return True
    return selection.latest or len(newer) <= NEWEST


async def _runs_named(
    context: Context, airflow: str, dag_id: str, listed: list[DagRun], words: Sequence[str]
) -> list[DagRun]:
    if found := [run for run in listed if fold(run.dag_run_id) in map(fold, words)]:
        return found
    for word in words if len(listed) >= LISTED else ():
        try:
            return [await context.airflows[airflow].run(dag_id, word)]
        except NotFound:
            continue
    return []


async def _read(context: Context, airflow: str, runs: Sequence[DagRun]) -> bool:
    """Stores the offers of these runs, and returns whether there are any."""
    async with context.database.read() as session:
        cursor = await session.get(Cursor, airflow)
        stored = select(Offer.dag_id, Offer.run_id).where(Offer.airflow == airflow)
        ids = Offer.dag_id.in_({run.dag_id for run in runs}), Offer.run_id.in_([run.dag_run_id for run in runs])
        known = {tuple(row) for row in await session.execute(stored.where(*ids))}
    any_offer = bool(known)
    for run in runs:
        if run.end_date is None or (run.dag_id, run.dag_run_id) not in known:
            # A recent run that the watcher has not read yet still gets its card.
            old = run.end_date is not None and (cursor is None or run.end_date < cursor.announce_from)
            for kind in KINDS.values():
                any_offer |= await kind.find(context, RunKey(airflow, run.dag_id, run.dag_run_id), quiet=old)
    return any_offer


async def runs_around(client: AirflowClient, dag_id: str, day: date) -> list[DagRun]:
    """Returns the runs that may be of this day, and later ones."""
    return await client.runs(dag_id, updated_since=span_of(day)[0] - timedelta(days=1), limit=SEARCHED_FOR_A_DAY)


def is_of_day(run: DagRun, day: date) -> bool:
    start, end = span_of(day)
    return any(at and start <= at <= end for at in (run.run_after, run.logical_date))


def newest_first(runs: Sequence[DagRun]) -> list[DagRun]:
    return sorted(runs, key=lambda run: run.run_after, reverse=True)
