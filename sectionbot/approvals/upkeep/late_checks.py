"""Finishes the checks of the votes that had to wait for Slack."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions import voting
from sectionbot.approvals.decisions.kept_votes import approval_of, due_votes
from sectionbot.approvals.directory import SlackError
from sectionbot.store.tables import KeptVote

# The lookups go on after this many seconds, and the next step joins them. So an override never waits behind them.
PATIENCE = 1.0
A_PERSON_A_STEP = 25


async def finish_kept_votes(context: Context) -> None:
    """All voters share the same lookups. One person's votes are cast in the order in which they were given."""
    by_person = defaultdict(list)
    for vote in await due_votes(context):
        if not await _waits_for_its_policy(context, vote):
            by_person[vote.person_id, approval_of(vote).breaks_glass].append(vote)
    results = await asyncio.gather(
        *(_finish(context, votes, breaks_glass) for (_, breaks_glass), votes in by_person.items()),
        return_exceptions=True,
    )
    for error in filter(None, results):
        raise error


async def _waits_for_its_policy(context: Context, vote: KeptVote) -> bool:
    offer = any(each.content is None for each in context.config().included) and await context.offer(vote.offer_id)
    return bool(offer and context.broken_file_of(offer.dag_id))


async def _finish(context: Context, votes: Sequence[KeptVote], breaks_glass: bool) -> None:
    with suppress(SlackError, TimeoutError):
        for vote in votes[:A_PERSON_A_STEP]:
            await voting.finish(context, vote, None if breaks_glass else PATIENCE)
