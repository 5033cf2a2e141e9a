"""The chain's first links: the Dag, its code and the run."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePath

from sectionbot.airflow_client.client import AirflowClient, is_addressable
from sectionbot.airflow_client.errors import AirflowError, NotFound, Unaddressable
from sectionbot.airflow_client.models import Dag, DagRun, Health, ImportFailure
from sectionbot.approvals.inquiry import Finding, Reason
from sectionbot.approvals.search.dags import last_runs
from sectionbot.approvals.search.dates import readings
from sectionbot.approvals.search.naming import LATEST
from sectionbot.approvals.search.older_runs import is_of_day, newest_first, runs_around
from sectionbot.approvals.search.spelling import close_names
from sectionbot.approvals.search.why.asker import Asker
from sectionbot.sections.reading import read_marker_ids
from sectionbot.store.search_keys import fold
from sectionbot.text import listed


@dataclass(frozen=True)
class DagLookup:
    asker: Asker
    airflow: str
    client: AirflowClient

    async def dag(self, typed: str) -> Dag | Finding:
        """Takes the Dag's id in any letter case. A Dag that the asker may not see is never named."""
        sees = self.asker.sees_dag(self.airflow, typed)
        if sees:
            with suppress(NotFound, Unaddressable):
                return await self.client.dag(typed)
        dags = {dag.dag_id: dag for dag in await self.client.dags() if self.asker.sees_dag(self.airflow, dag.dag_id)}
        if len(same := [dag for dag_id, dag in dags.items() if fold(dag_id) == fold(typed)]) == 1:
            return same[0]
        facts = {"like": listed(close_names(typed, list(dags)), joint=" or ")}
        if not sees:
            return Finding(Reason.NOT_VISIBLE, facts=facts)
        failures = await self._import_errors()
        if own := next((each for each in failures if fold(PurePath(each.filename).stem) == fold(typed)), None):
            return _import_error(own)
        if (health := await self._health()) and health.dag_processor.is_down:
            return Finding(Reason.DAG_PROCESSOR_DOWN, facts=facts)
        files = listed([each.filename for each in failures])
        return Finding(Reason.NO_DAG, facts=facts, for_host=files and f"These files have import errors: {files}.")

    async def run(self, dag: Dag, typed: str | None) -> DagRun | Finding:
        """Takes an id or a day. Without either it takes the latest run, unless the Dag can have no newer one."""
        if typed and typed.lower() != LATEST:
            return await self._named_run(dag, typed)
        if unusable := await self.trouble_with_code(dag):
            return unusable
        if not self.asker.sees_every_run(self.airflow, dag.dag_id):
            return Finding(Reason.RUN_NOT_NAMED)
        if runs := await last_runs(self.client, dag.dag_id):
            return runs[0]
        return await self.standstill(dag) or Finding(Reason.NEVER_RAN)

    async def trouble_with_code(self, dag: Dag) -> Finding | None:
        if dag.has_import_errors:
            file = dag.relative_fileloc, dag.bundle_name
            failures = (each for each in await self._import_errors() if (each.filename, each.bundle_name) == file)
            return _import_error(next(failures, None))
        return Finding(Reason.DAG_GONE) if dag.is_stale else None

    async def standstill(self, dag: Dag) -> Finding | None:
        """Says why no task of the Dag starts."""
        if dag.is_paused:
            return Finding(Reason.PAUSED)
        if (health := await self._health()) and health.scheduler.is_down:
            return Finding(Reason.SCHEDULER_DOWN)
        return await self.trouble_with_code(dag)

    async def lack_of_marker(self, dag: Dag) -> Finding:
        if await read_marker_ids(self.client, dag.dag_id):
            return Finding(Reason.NO_MARKER_IN_RUN)
        is_down = (health := await self._health()) and health.dag_processor.is_down
        return await self.trouble_with_code(dag) or Finding(Reason.DAG_PROCESSOR_DOWN if is_down else Reason.NO_MARKER)

    async def _named_run(self, dag: Dag, typed: str) -> DagRun | Finding:
        if is_addressable(dag.dag_id, typed):
            with suppress(NotFound):
                return await self.client.run(dag.dag_id, typed)
        if not self.asker.sees_every_run(self.airflow, dag.dag_id):
            return Finding(Reason.NOT_VISIBLE)
        runs = await last_runs(self.client, dag.dag_id)
        named = [run for run in runs if fold(run.dag_run_id) == fold(typed)]
        if not named and len(days := readings(typed, datetime.now(UTC).date())) == 1:
            around = await runs_around(self.client, dag.dag_id, days[0])
            named = newest_first([run for run in around if is_of_day(run, days[0])])
        if named:
            return named[0]
        return Finding(Reason.NO_SUCH_RUN, facts={"typed": typed, "like": runs[0].dag_run_id if runs else ""})

    async def _import_errors(self) -> list[ImportFailure]:
        """This only adds a detail, and the bot's account need not have the right to it."""
        with suppress(AirflowError):
            return await self.client.import_errors()
        return []

    async def _health(self) -> Health | None:
        with suppress(AirflowError):
            return await self.client.health()
        return None


def _import_error(failure: ImportFailure | None) -> Finding:
    if failure is None:
        return Finding(Reason.IMPORT_ERROR)
    last_line = failure.stack_trace.strip().rpartition("\n")[2]
    return Finding(Reason.IMPORT_ERROR, for_host=f"{failure.filename}: {last_line}")
