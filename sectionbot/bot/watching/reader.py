"""The loop that looks into the runs on the agenda, and reads again only what can have changed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import select

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import AirflowDenied, AirflowUnreachable, NotFound
from sectionbot.airflow_client.models import DagRun, TaskInstance
from sectionbot.approvals.context import Context
from sectionbot.approvals.observing import RunKey, checked_previews, known_offers, observe
from sectionbot.bot.pace import Pace
from sectionbot.bot.watching.watchlist import Watched, Watchlist
from sectionbot.sections import states
from sectionbot.sections.holds import read_holds
from sectionbot.sections.reading import is_marker, read_run
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import State
from sectionbot.store.tables import Offer


class Reader:
    def __init__(
        self,
        name: str,
        client: AirflowClient,
        context: Context,
        pace: Pace,
        watchlist: Watchlist,
        on_finished: Callable[[RunKey, DagRun | None], None],
    ) -> None:
        self._name = name
        self._client = client
        self._context = context
        self._pace = pace
        self._watchlist = watchlist
        self._on_finished = on_finished
        self._starts: set[tuple[RunKey, datetime]] = set()

    async def step(self) -> float:
        await self._follow_released()
        watchlist = self._watchlist
        if (watched := watchlist.next_due()) is None:
            return watchlist.seconds_until_due()
        run = watched.run
        # Set first, so that a run that cannot be read goes to the back, and a poll meanwhile brings it forward.
        watched.due = watchlist.look_again_at(watched)
        try:
            finished = await self._look(watched, run)
        except AirflowUnreachable:
            watched.due = max(watched.due, watchlist.clock() + self._pace.retry * 2)
            raise
        except AirflowDenied:
            watched.due = watchlist.clock() + self._pace.sweep
            raise
        if finished and watched.run is run:
            del watchlist.watched[watched.key]
            self._on_finished(watched.key, run)
        return 0

    async def _follow_released(self) -> None:
        running = select(Offer.dag_id, Offer.run_id, Offer.changed_at).where(
            Offer.airflow == self._name, Offer.state == State.RUNNING
        )
        async with self._context.database.read() as session:
            starts = {(RunKey(self._name, dag, run), at) for dag, run, at in await session.execute(running)}
        for key, _ in starts - self._starts:
            self._watchlist.add(key).snapshot = None
        self._starts = starts
        released = {key for key, _ in starts}
        for key, watched in self._watchlist.watched.items():
            watched.released = key in released

    async def _look(self, watched: Watched, run: DagRun | None) -> bool:
        """Whether there is nothing more to wait for."""
        watchlist, key, last = self._watchlist, watched.key, watched.snapshot
        if run and watchlist.has_no_marker(run):
            return True
        known = await known_offers(self._context, key)
        try:
            instances = await self._client.task_instances(key.dag_id, key.run_id)
            if run and instances and not known.revisions and not any(map(is_marker, instances)):
                watchlist.note_no_marker(run)
                return True
            moved = last is None or _states(last.instances) != _states(instances)
            partial = last is not None and (not moved or _has_only_advanced(last, instances))
            if last and partial:
                snapshot = await self._carry_forward(watched, last, run or last.run, instances, moved=moved)
            else:
                advice = not watched.released or bool(last and last.holds)
                snapshot = await read_run(
                    self._client,
                    key.dag_id,
                    key.run_id,
                    run=run,
                    instances=instances,
                    records=self._context.records,
                    advice=advice,
                )
        except NotFound:
            snapshot, moved, partial = None, True, False
        if last and snapshot is last:
            return _is_at_rest(last, watched)
        checked = await checked_previews(self._client, key, snapshot, known.voted_on) if snapshot else {}
        if not await observe(self._context, key, known, snapshot, checked, partial=partial):
            watched.due, watched.snapshot = watchlist.clock(), None
            return False
        if known.releasing:
            # The job may give the offer back, and what was read must then reach it.
            watched.snapshot = None
            return False
        watched.snapshot = snapshot
        if moved:
            watched.changed_at, watched.found_no_hold = watchlist.clock(), False
            if watched.run is run:
                watched.due = watchlist.look_again_at(watched)
            if watchlist.ending():
                watchlist.run_is_ending.set()
        return snapshot is None or _is_at_rest(snapshot, watched)

    async def _carry_forward(
        self, watched: Watched, last: RunSnapshot, run: DagRun, instances: Sequence[TaskInstance], *, moved: bool
    ) -> RunSnapshot:
        """The last snapshot with what is new, and that snapshot itself when nothing is."""
        holds = last.holds
        # What moves is not stalled, so a running section is asked about only once it stands still.
        if holds or (watched.released and not moved and not watched.found_no_hold):
            holds = await read_holds(self._client, run)
            watched.found_no_hold = not holds
        if not moved and (run, holds) == (last.run, last.holds):
            return last
        return replace(last, run=run, instances=instances, holds=holds)


def _has_only_advanced(last: RunSnapshot, instances: Sequence[TaskInstance]) -> bool:
    """Whether the markers' records still hold: nothing was cleared, no marker has moved, and no guard has refused."""
    before = {each.id: each.state for each in last.instances}
    changed = [each for each in instances if each.id not in before or before[each.id] != each.state]
    return (
        not last.ended
        and before.keys() <= {each.id for each in instances}
        and not any(is_marker(each) or each.state == states.SKIPPED for each in changed)
    )


def _is_at_rest(snapshot: RunSnapshot, watched: Watched) -> bool:
    """The poll reports when a queued run starts."""
    return (snapshot.ended or snapshot.run.state == "queued") and not watched.released


def _states(instances: Sequence[TaskInstance]) -> set[tuple[str, str | None]]:
    return {(instance.id, instance.state) for instance in instances}
