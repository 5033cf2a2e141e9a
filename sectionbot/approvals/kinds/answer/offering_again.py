"""Offer again gives a fresh card to a request that still waits, after its offer has expired or was superseded."""

from contextlib import suppress

from sectionbot.airflow_client.errors import AirflowError
from sectionbot.approvals.attempts.results import done, give_up
from sectionbot.approvals.attempts.work import Work
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.answer.offering import look_into, make_offer
from sectionbot.approvals.kinds.answer.refreshing import read
from sectionbot.approvals.refusals import Obstacle
from sectionbot.store.tables import Offer


async def plan_again(context: Context, offer: Offer) -> Obstacle | None:
    # Without an answer the dialog still opens, and the job checks again.
    with suppress(AirflowError):
        if ending := (await read(context.airflow(offer.airflow), offer)).ending:
            return Obstacle(*ending, offer.kind)
    return None


async def offer_again(work: Work) -> None:
    request, ending = await read(work.airflow, work.offer)
    if ending:
        async with work.step() as tx:
            return await give_up(work, tx, *ending)
    assert request
    found = await look_into(work.airflow, request)
    async with work.step() as tx:
        await make_offer(tx, work.offer.airflow, found, work.offer)
        return await done(work, tx)
