"""Finds the Dags and the runs that a command names, among those that the person's policies cover."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import NotFound
from sectionbot.airflow_client.models import DagRun
from sectionbot.approvals.context import Context
from sectionbot.approvals.search.naming import LATEST, select_by
from sectionbot.approvals.search.older_runs import LISTED, is_of_day, newest_first, runs_around
from sectionbot.approvals.search.spelling import close_names
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.policies.kind_names import KindName
from sectionbot.policies.policy import Target, has_action
from sectionbot.store.search_keys import fold

_DAG_ID = re.compile(r"[\w.-]{1,250}")


class DagName(NamedTuple):
    airflow: str
    dag_id: str


@dataclass(frozen=True)
class NamedDags:
    dags: Sequence[DagName] = ()
    """There are several if more than one Airflow has the Dag."""
    rest: Sequence[str] = ()
    """The words that name neither the Dag nor its Airflow."""
    alike: Sequence[str] = ()
    """If no Dag fits, the first word may be a slip for one of these ids."""


@dataclass(frozen=True)
class DagSearch:
    context: Context
    viewer: Viewer
    actions: Collection[KindName]
    """A Dag counts if the person can see its policy for one of these."""

    @property
    def airflows(self) -> list[str]:
        seen = [policy for policy in self.viewer.policies if policy.name in self.viewer.visible]
        return [name for name in self.context.airflows if any(has_action(seen, each, name) for each in self.actions)]

    def covers(self, dag: DagName) -> bool:
        return any(self.viewer.sees_target(Target(*dag, "", action=action)) for action in self.actions)

    async def every_dag(self) -> list[DagName]:
        found = [DagName(name, dag.dag_id) for name in self.airflows for dag in await self.context.airflow(name).dags()]
        return list(filter(self.covers, found))

    async def named_by(self, words: Sequence[str]) -> NamedDags:
        if not (words and self.airflows):
            return NamedDags()
        if links := [word for word in words if "://" in word]:
            return await self._linked(links[0], [word for word in words if word != links[0]])
        dags = await self._with_id(words[0])
        others = [] if dags else await self.every_dag()
        word = words[0] if dags else next((each for each in words if _matching(others, each)), None)
        if word is None:
            return NamedDags(alike=close_names(words[0], [dag.dag_id for dag in others]))
        dags, rest = dags or _matching(others, word), list(words)
        rest.remove(word)
        if in_airflow := [dag for dag in dags if fold(dag.airflow) in map(fold, rest)]:
            return NamedDags(in_airflow, [each for each in rest if fold(each) != fold(in_airflow[0].airflow)])
        return NamedDags(dags, rest)

    async def _with_id(self, word: str) -> list[DagName]:
        """The usual case needs no list of all Dags."""
        found = []
        for dag in filter(self.covers, (DagName(name, word) for name in self.airflows if _DAG_ID.fullmatch(word))):
            with suppress(NotFound):
                await self.context.airflow(dag.airflow).dag(word)
                found.append(dag)
        return found

    async def _linked(self, url: str, rest: Sequence[str]) -> NamedDags:
        selection = await select_by(self.context, self.viewer, [url])
        if selection.linked_dag is None or not self.covers(dag := DagName(*selection.linked_dag)):
            return NamedDags()
        return NamedDags([dag], [*rest, *([selection.linked_run.run_id] if selection.linked_run else [])])


async def last_runs(client: AirflowClient, dag_id: str) -> list[DagRun]:
    """Returns the newest first. A backfill makes old runs late, so more are read than anybody is shown."""
    return newest_first(await client.runs(dag_id, limit=LISTED))


async def runs_named(client: AirflowClient, dag_id: str, phrase: str, day: date | None) -> list[DagRun] | None:
    """`day` is what `phrase` means as a date. Returns None if the phrase is about something other than runs."""
    if not phrase or fold(phrase) == LATEST:
        return (await last_runs(client, dag_id))[: 1 if phrase else None]
    with suppress(NotFound):
        return [await client.run(dag_id, phrase)]
    return newest_first([run for run in await runs_around(client, dag_id, day) if is_of_day(run, day)]) if day else None


def _matching(dags: Sequence[DagName], word: str) -> list[DagName]:
    return [dag for dag in dags if dag.dag_id == word] or [dag for dag in dags if fold(dag.dag_id) == fold(word)]
