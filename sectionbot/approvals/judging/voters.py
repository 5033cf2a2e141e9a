"""What Slack says now of an offer's voters and authors."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from sectionbot.approvals.context import Context
from sectionbot.policies.authors import Authors, link_authors
from sectionbot.policies.people import Person, is_host
from sectionbot.policies.policy import Policy
from sectionbot.store.tables import Offer


@dataclass(frozen=True)
class Voters:
    people: dict[str, Person]
    authors: Authors

    def update(self, offer: Offer) -> bool:
        """Refreshes the people on the offer's votes. Returns False when somebody has voted since Slack was asked."""
        for vote in offer.votes:
            vote.person = self.people.get(vote.person_id, vote.person)
        return all(vote.person_id in self.people for vote in offer.votes)


def linked_authors(context: Context, offer: Offer) -> Authors:
    """Links the authors by the config alone, without asking Slack."""
    return link_authors(offer.triggered_by, offer.requested_by, context.config().airflow_users)


def stored_voters(context: Context, offer: Offer) -> Voters:
    return Voters({vote.person_id: vote.person for vote in offer.votes}, linked_authors(context, offer))


async def authors_of(context: Context, offer: Offer, policy: Policy) -> Authors:
    authors = linked_authors(context, offer)
    principals = [] if policy.self_approval else list({link for _, link in authors.links})
    known = await asyncio.gather(*map(context.directory.has_account, principals))
    return authors.unknown_to_slack([each for each, exists in zip(principals, known, strict=True) if not exists])


async def read_overrider(context: Context, offer: Offer, policy: Policy, max_age: timedelta, user_id: str) -> Voters:
    """An override needs no other vote, so Slack is asked about one person only, ahead of all other lookups."""
    authors, person = await asyncio.gather(
        authors_of(context, offer, policy), context.directory.person_at_once(user_id, policy.break_glass, max_age)
    )
    return Voters({**stored_voters(context, offer).people, user_id: person}, authors)


async def read_voters(context: Context, offer: Offer, policy: Policy, max_age: timedelta, *also: str) -> Voters:
    """Raises SlackError when Slack cannot say. `also` holds people who are about to vote."""
    hosts = {vote.person_id: vote.person for vote in offer.votes if is_host(vote.person_id)}
    ids = sorted({*(vote.person_id for vote in offer.votes), *also} - hosts.keys())
    authors, people = await asyncio.gather(
        authors_of(context, offer, policy),
        asyncio.gather(*(context.directory.person(each, policy.groups, max_age) for each in ids)),
    )
    return Voters({**hosts, **{person.id: person for person in people}}, authors)
