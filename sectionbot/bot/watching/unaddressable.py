"""Tells the operators of a run whose id Airflow's API cannot address, because such a run can get no card."""

from datetime import UTC, datetime

import structlog
from cachetools import LRUCache

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.models import DagRun
from sectionbot.approvals.context import Context
from sectionbot.approvals.transaction import begin
from sectionbot.bot.watching.watchlist import REMEMBERED
from sectionbot.sections.reading import read_marker_ids
from sectionbot.store.states import Topic

log = structlog.get_logger()


class UnaddressableRuns:
    def __init__(self, name: str, client: AirflowClient, context: Context) -> None:
        self._name = name
        self._client = client
        self._context = context
        self._checked: LRUCache[tuple[object, ...], bool] = LRUCache(REMEMBERED)

    async def report(self, run: DagRun) -> None:
        """The operators hear of a Dag once a day, and only if it has a marker."""
        key = self._name, run.dag_id, datetime.now(UTC).date()
        # A new version of the Dag may have gained a marker.
        checked = (*key, *(version.id for version in run.dag_versions))
        if checked in self._checked:
            return
        if await read_marker_ids(self._client, run.dag_id):
            facts = {"airflow": self._name, "dag": run.dag_id, "run": run.dag_run_id}
            async with begin(self._context) as tx:
                if await tx.tell_operators(Topic.UNADDRESSABLE_RUN, key, **facts):
                    log.warning("Airflow's API cannot address a run, so its sections stay locked", **facts)
        self._checked[checked] = True
