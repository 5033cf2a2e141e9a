"""The loop that leaves a closure on the marker of each offer that was rejected, was superseded or has expired."""

from contextlib import suppress
from time import monotonic

import structlog

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import AirflowError, AirflowUnreachable, NotFound
from sectionbot.bot.pace import Pace
from sectionbot.sections.closures import write_closure
from sectionbot.store.database import Database
from sectionbot.store.queries.closures import mark_closure_written, next_closure

log = structlog.get_logger()


class ClosureWriter:
    """The offer's state is what makes a closure due, so a crash loses none. Unlike a card's link, it needs no Slack."""

    def __init__(self, name: str, client: AirflowClient, database: Database, pace: Pace) -> None:
        self._name = name
        self._client = client
        self._database = database
        self._pace = pace
        self._put_off_until: dict[str, float] = {}

    async def step(self) -> float:
        self._put_off_until = {dag: until for dag, until in self._put_off_until.items() if until > monotonic()}
        if (offer := await next_closure(self._database, self._name, list(self._put_off_until))) is None:
            return self._pace.idle
        try:
            # A marker that has made a newer offer, or is gone, cannot run this one.
            if not offer.has_successor:
                with suppress(NotFound):
                    await write_closure(self._client, offer.address, offer.manifest_id, offer.state)
        except AirflowError as error:
            # One Dag whose markers refuse the write must not hold up the others.
            pause = self._pace.retry if isinstance(error, AirflowUnreachable) else self._pace.sweep
            self._put_off_until[offer.dag_id] = monotonic() + 2 * pause
            log.warning("Airflow has not been told yet that an offer is closed", offer=offer.id, error=str(error))
            return self._pace.retry
        await mark_closure_written(self._database, offer)
        return 0
