"""Decides when to look at the runs of one kind's offers. With no run under way, it asks Airflow nothing."""

import asyncio
import math
from datetime import datetime

from sqlalchemy import ColumnElement, select, tuple_

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.models import DagRun
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.interface import Watcher
from sectionbot.approvals.kinds.run.following import FOLLOWED
from sectionbot.approvals.kinds.run.kind import RunKind
from sectionbot.policies.kind_names import KindName
from sectionbot.sections.progress import Progress
from sectionbot.store.chunks import OFFERS_A_QUERY
from sectionbot.store.states import OPEN, State
from sectionbot.store.tables import Offer

# These times are counted in poll intervals.
QUICKEST_LOOK = 2
SLOWEST_LOOK = 60


class RunWatcher(Watcher):
    def __init__(
        self, kind: RunKind, name: KindName, context: Context, airflow: str, client: AirflowClient, interval: float
    ) -> None:
        self.context = context
        self.airflow = airflow
        self.client = client
        self.interval = interval
        self.clock = asyncio.get_running_loop().time
        self._kind = kind
        self._own = Offer.airflow == airflow, Offer.kind == name
        self._changed_runs: set[tuple[str, str]] = set()
        self._followed: set[tuple[str, datetime]] = set()
        self._due: dict[str, float] = {}
        self._moved: dict[str, tuple[Progress | None, float]] = {}

    async def notice(self, run: DagRun) -> None:
        self._changed_runs.add((run.dag_id, run.dag_run_id))

    async def changed_by_hand(self, dag_id: str, run_id: str | None) -> None:
        if run_id:
            self._changed_runs.add((dag_id, run_id))
        else:
            await self._look_soon(Offer.dag_id == dag_id, Offer.state.in_((*OPEN, *FOLLOWED)))

    async def step(self) -> float:
        await self._find_due()
        offer_id = min(self._due, key=self._due.__getitem__, default=None)
        if offer_id is None or self._due[offer_id] > self.clock():
            return self.interval
        # This is set first, so that a run that cannot be read does not hold up the others.
        later = self._due[offer_id] = self._next_look(offer_id)
        offer = await self._kind.look(self.context, self.client, offer_id)
        if self._moved[offer_id][0] != offer.progress:
            self._moved[offer_id] = offer.progress, self.clock()
        if self._due[offer_id] == later:
            self._due[offer_id] = self._next_look(offer_id)
            # The poll reports when a queued run starts, and when a run ends.
            if offer.state not in FOLLOWED or not (offer.progress and offer.progress.started):
                del self._due[offer_id], self._moved[offer_id]
        return 0

    def _next_look(self, offer_id: str) -> float:
        """The longer a run has not changed, the later that is."""
        now = self.clock()
        quiet = now - self._moved.setdefault(offer_id, (None, now))[1]
        return now + min(max(QUICKEST_LOOK * self.interval, quiet / 5), SLOWEST_LOOK * self.interval)

    async def _find_due(self) -> None:
        if runs := list(self._changed_runs)[:OFFERS_A_QUERY]:
            self._changed_runs.difference_update(runs)
            try:
                named = Offer.dag_id.in_({dag_id for dag_id, _ in runs}), tuple_(Offer.dag_id, Offer.run_id).in_(runs)
                await self._look_soon(*named, Offer.state.in_((*OPEN, *FOLLOWED, State.FAILED)))
            except Exception:
                self._changed_runs.update(runs)
                raise
        query = select(Offer.id, Offer.changed_at).where(*self._own, Offer.state.in_(FOLLOWED))
        async with self.context.database.query() as session:
            followed = {(row.id, row.changed_at) for row in await session.execute(query)}
        self._due |= {offer_id: self.clock() for offer_id, _ in followed - self._followed}
        self._followed = followed

    async def _look_soon(self, *conditions: ColumnElement[bool]) -> None:
        async with self.context.database.query() as session:
            found = list(await session.scalars(select(Offer.id).where(*self._own, *conditions)))
        self._due |= {offer_id: min(self._due.get(offer_id, math.inf), self.clock()) for offer_id in found}
