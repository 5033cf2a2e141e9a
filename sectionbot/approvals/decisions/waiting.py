"""Waiting to learn what became of a deciding vote."""

import asyncio
from contextlib import suppress

from sectionbot.approvals.context import Context
from sectionbot.store.database import DatabaseUnavailable
from sectionbot.store.states import State
from sectionbot.store.tables import Offer

LOOK_EVERY = 0.1


async def verdict_on(context: Context, offer: Offer, seconds: float) -> Offer:
    """Returns the offer once its attempt has started, is held or is called off, and after `seconds` at the latest."""
    deadline = asyncio.get_running_loop().time() + seconds
    while offer.state in (State.APPROVED, State.RELEASING) and offer.cause is None:
        if asyncio.get_running_loop().time() >= deadline:
            break
        await asyncio.sleep(LOOK_EVERY)
        # The vote is stored, whatever happens to the database now.
        with suppress(DatabaseUnavailable):
            offer = await context.offer(offer.id) or offer
    return offer
