"""An offer as it stands under the policy now in force, from what is stored."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.approvals.context import Context
from sectionbot.approvals.directory import SlackError
from sectionbot.approvals.peers import hold_on
from sectionbot.approvals.tally import Tally, linked_authors, tally
from sectionbot.policies.policy import Policy
from sectionbot.policies.timing import Hold, hold
from sectionbot.store.states import OPEN
from sectionbot.store.tables import IncidentFreeze, Offer

NAMES_KEPT = timedelta(days=1)


@dataclass(frozen=True)
class Status:
    offer: Offer
    policy: Policy | None = None
    tally: Tally | None = None
    """Only while the offer is open."""
    hold: Hold | None = None

    @property
    def next_vote_releases(self) -> bool:
        return self.tally is not None and self.tally.quorum.required - self.tally.quorum.filled <= 1 and not self.hold


async def status_of(context: Context, session: AsyncSession, offer: Offer) -> Status:
    return (await statuses_of(context, session, [offer]))[0]


async def statuses_of(context: Context, session: AsyncSession, offers: Sequence[Offer]) -> list[Status]:
    now = datetime.now(UTC)
    frozen = set(await session.scalars(select(IncidentFreeze.policy).where(IncidentFreeze.ends_at > now)))
    holds: dict[tuple[str, str], Hold | None] = {}
    statuses = []
    for offer in offers:
        policy = context.policy_of(offer)
        if policy is None or offer.state not in OPEN:
            statuses.append(Status(offer, policy))
            continue
        if (key := (policy.name, offer.dag_id)) not in holds:
            holds[key] = (
                await hold_on(session, policy, offer.dag_id, now) if policy.name in frozen else hold(policy, now)
            )
        statuses.append(Status(offer, policy, tally(policy, offer, linked_authors(context, offer)), holds[key]))
    return statuses


async def decider_names(context: Context, policy: Policy) -> dict[str, str]:
    """The names of the people whom the policy gives by id. A card without them is better than none."""
    ids = [principal for principal in policy.deciders if principal.startswith(("U", "W"))]
    with suppress(SlackError):
        people = await asyncio.gather(*(context.directory.person(each, frozenset(), NAMES_KEPT) for each in ids))
        return {person.id: person.name for person in people}
    return {}
