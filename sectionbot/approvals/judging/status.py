"""Works out how an offer stands under the policy now in force, from the database alone."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.approvals.context import Context
from sectionbot.approvals.directory import SlackError
from sectionbot.approvals.judging.facts import facts_of
from sectionbot.approvals.judging.peers import rivals_of
from sectionbot.approvals.judging.voters import linked_authors
from sectionbot.policies.gate import Facts, Step, Verdict, judge, predict
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.timing import Hold
from sectionbot.store.queries.freezes import active_freezes
from sectionbot.store.states import OPEN, State
from sectionbot.store.tables import Offer

NAMES_KEPT = timedelta(days=1)


@dataclass(frozen=True)
class Status:
    offer: Offer
    policy: Policy | None = None
    verdict: Verdict | None = None
    """Only an open offer has one."""
    facts: Facts | None = None
    """Only an open or failed offer has them."""
    viewer: Person | None = None
    """Only this person will see the offer. A card has no viewer."""

    @property
    def hold(self) -> Hold | None:
        return self.verdict.timed_hold if self.verdict else None

    @property
    def next_vote_releases(self) -> bool:
        if self.viewer and self.facts:
            return predict(self.facts, self.viewer).step is Step.START
        return self.verdict is not None and self.verdict.votes_needed <= 1 and not self.hold


async def status_of(context: Context, session: AsyncSession, offer: Offer, viewer: Person | None = None) -> Status:
    return (await statuses_of(context, session, [offer], viewer))[0]


async def statuses_of(
    context: Context, session: AsyncSession, offers: Sequence[Offer], viewer: Person | None = None
) -> list[Status]:
    now = datetime.now(UTC)
    freezes = await active_freezes(session, now)
    statuses = []
    for offer in offers:
        policy, facts = context.policy_of(offer), None
        if policy and offer.state in (*OPEN, State.FAILED):
            # A newer release voids votes and closes offers as it starts, so only a retry needs the other offers here.
            peers = await rivals_of(session, policy, offer) if offer.attempts else ()
            facts = facts_of(policy, offer, offer.proposal, linked_authors(context, offer), now, freezes, peers)
        verdict = judge(facts) if facts and offer.state in OPEN else None
        statuses.append(Status(offer, policy, verdict, facts, viewer))
    return statuses


async def decider_names(context: Context, policy: Policy) -> dict[str, str]:
    """Looks up the people whom the policy names by id. If Slack fails, the card is drawn without their names."""
    ids = [principal for principal in policy.deciders if principal.startswith(("U", "W"))]
    with suppress(SlackError):
        people = await asyncio.gather(*(context.directory.person(each, frozenset(), NAMES_KEPT) for each in ids))
        return {person.id: person.name for person in people}
    return {}
