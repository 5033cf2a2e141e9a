"""The loop that gives and takes back the permits to clear failed sections in Airflow."""

from datetime import timedelta

import structlog

from sectionbot.airflow_client.errors import AirflowError
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.section.permit_writing import review_next_permit
from sectionbot.approvals.transaction import begin
from sectionbot.bot.pace import Pace
from sectionbot.store.queries.permits import has_permits

log = structlog.get_logger()


class PermitKeeper:
    def __init__(self, name: str, context: Context, pace: Pace) -> None:
        self._name = name
        self._context = context
        self._pace = pace
        self._reviewed_with: object = object()

    async def step(self) -> float:
        # A permit that was signed with another key is written again.
        if (key := self._context.signing_key()) != self._reviewed_with:
            if await has_permits(self._context.database):
                async with begin(self._context) as tx:
                    await tx.review_permits()
            self._reviewed_with = key
        try:
            pause = timedelta(seconds=self._pace.sweep)
            return 0 if await review_next_permit(self._context, self._name, pause) else self._pace.idle
        except AirflowError as error:
            log.warning("Airflow has not been told yet whether a failed section may be cleared", error=str(error))
            return self._pace.retry
