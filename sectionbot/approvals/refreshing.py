"""Reading a run afresh while a person or a release waits for it."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sectionbot.airflow_client.errors import AirflowError, AirflowUnreachable, NotFound
from sectionbot.approvals.context import Context
from sectionbot.approvals.observing import RunKey, checked_previews, known_offers, observe
from sectionbot.sections.preview import Preview
from sectionbot.sections.reading import read_run
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.tables import Offer

READINGS = 5

Reading = tuple[RunSnapshot, dict[str, Preview]]


async def refresh(
    context: Context, key: RunKey, *, check: Collection[str] = (), quiet: bool = False, advice: bool = True
) -> RunSnapshot | None:
    """Read the run afresh and bring its offers in line. None when the run is gone.

    The previews of the offers in `check` are checked against Airflow's dry run. With `quiet`, new offers get no card.
    """
    for _ in range(READINGS):
        known = await known_offers(context, key)
        snapshot, checked = None, dict[str, Preview]()
        with suppress(NotFound):
            snapshot, checked = await read_afresh(context, key, {*check, *known.voted_on}, advice=advice)
        if await observe(context, key, known, snapshot, checked, quiet=quiet):
            return snapshot
    raise AirflowUnreachable("The run kept changing while it was read. Try again.")


async def refresh_offer(context: Context, offer: Offer, *, advice: bool = True) -> tuple[Offer, RunSnapshot | None]:
    context.airflow_of(offer)
    snapshot = await refresh(context, RunKey.of(offer), check={offer.id}, advice=advice)
    return await context.offer(offer.id) or offer, snapshot


async def read_afresh(context: Context, key: RunKey, check: Collection[str], *, advice: bool) -> Reading:
    """A reading takes three round trips, since each asks about what the one before found.

    A waiting run is mostly as it was last read, so all three are sent at once on that guess. Their answers count
    only if every one of them confirms it. Stalls are no part of the guess, since they bind nothing.
    """
    client, last = context.airflows[key.airflow], context.last_readings.get(key)
    read = partial(read_run, client, key.dag_id, key.run_id, records=context.records, advice=advice)

    async def on_a_guess() -> Reading | None:
        if last is None or not last.ended:
            return None
        with suppress(AirflowError):
            return await asyncio.gather(
                read(run=last.run, instances=last.instances), checked_previews(client, key, last, check)
            )
        return None

    instances, run, guessed = await asyncio.gather(
        client.task_instances(key.dag_id, key.run_id), client.run(key.dag_id, key.run_id), on_a_guess()
    )
    if guessed and replace(guessed[0], run=run, instances=instances, holds=()) == last:
        snapshot, checked = guessed
        return snapshot, {offer_id: preview.with_holds(snapshot.holds) for offer_id, preview in checked.items()}
    snapshot = await read(run=run, instances=instances)
    return snapshot, await checked_previews(client, key, snapshot, check)
