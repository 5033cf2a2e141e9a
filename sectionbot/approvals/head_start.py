"""The fresh reading before a release, begun while the vote that decides it is still being checked and stored."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sectionbot.approvals.context import Context
from sectionbot.approvals.observing import Known, RunKey, known_offers, observe
from sectionbot.approvals.refreshing import Reading, read_afresh, refresh_offer
from sectionbot.errors import SectionbotError
from sectionbot.store.tables import Offer


class HeadStart:
    def __init__(self, context: Context, offer: Offer) -> None:
        self._context = context
        self._offer_id = offer.id
        self._key = RunKey.of(offer)
        self._vote: dict[int, int] = {}
        self._reading = asyncio.create_task(self._read())
        context.head_starts[offer.id] = self

    def note_vote(self, revision_before: int, revision_after: int) -> None:
        """The vote is the one change to the run's offers that does not outdate the reading."""
        self._vote = {revision_before: revision_after}

    async def observe(self) -> bool:
        """Whether the reading has brought the run's offers in line."""
        if (found := await self._reading) is None:
            return False
        known, (snapshot, checked) = found
        revision = known.revisions[self._offer_id]
        revisions = {**known.revisions, self._offer_id: self._vote.get(revision, revision)}
        return await observe(self._context, self._key, replace(known, revisions=revisions), snapshot, checked)

    async def _read(self) -> tuple[Known, Reading] | None:
        # The release reads for itself, and meets the fault again.
        with suppress(SectionbotError):
            known = await known_offers(self._context, self._key)
            return known, await read_afresh(self._context, self._key, {self._offer_id, *known.voted_on}, advice=False)
        return None


async def refresh_for_release(context: Context, offer: Offer) -> Offer:
    head_start: HeadStart | None = context.head_starts.pop(offer.id, None)
    if head_start and await head_start.observe():
        return await context.offer(offer.id) or offer
    offer, _ = await refresh_offer(context, offer, advice=False)
    return offer
