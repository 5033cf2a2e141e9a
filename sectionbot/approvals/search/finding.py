"""Finds the offers that a command is about."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from sectionbot.airflow_client.errors import AirflowError
from sectionbot.approvals.context import Context
from sectionbot.approvals.search.listing import Condition, count_of
from sectionbot.approvals.search.naming import Selection, UnknownName, select_by
from sectionbot.approvals.search.older_runs import adopt
from sectionbot.approvals.search.visibility import Viewer

AIRFLOW_WITHIN = 10.0
log = structlog.get_logger()


@dataclass(frozen=True)
class Found:
    selection: Selection
    complete: bool = True
    """This is False when Airflow may have more runs that fit. A single match may then be the wrong one."""


async def find(
    context: Context, viewer: Viewer, words: Sequence[str], wanted: Condition, *, asks_airflow: bool
) -> Found:
    selection = await select_by(context, viewer, words)
    if not (asks_airflow and words and await _may_lack_runs(context, viewer, selection, wanted)):
        return Found(selection)
    try:
        async with asyncio.timeout(AIRFLOW_WITHIN):
            complete = await adopt(context, viewer, selection, words)
    except (AirflowError, TimeoutError) as error:
        log.warning("Could not look for runs in Airflow", error=str(error) or "no answer in time")
        complete = False
    return Found(await select_by(context, viewer, words), complete)


async def _may_lack_runs(context: Context, viewer: Viewer, selection: Selection, wanted: Condition) -> bool:
    if selection.problems:
        return all(isinstance(problem, UnknownName) for problem in selection.problems)
    if selection.days or selection.latest:
        return True
    return not await count_of(context, viewer, wanted, *selection.conditions(viewer), most=1)
