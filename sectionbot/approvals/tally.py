"""Which of an offer's votes count under the policy now in force."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from sectionbot.approvals.context import Context
from sectionbot.audit.entry import Actor
from sectionbot.policies import rules
from sectionbot.policies.authors import Authors, link_authors
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.quorum import Quorum, quorum
from sectionbot.policies.refusals import Refusal
from sectionbot.store.tables import Offer, Vote

HOST_PREFIX = "host:"


@dataclass(frozen=True)
class Tally:
    quorum: Quorum
    votes: tuple[Vote, ...]
    """The approvals that count, oldest first."""
    override: Vote | None

    @property
    def deciding(self) -> Vote | None:
        """The vote that lets the section run, if there is one."""
        return self.override or (self.votes[-1] if self.quorum.met else None)


@dataclass(frozen=True)
class Voters:
    """What Slack says now of an offer's voters and authors."""

    people: dict[str, Person]
    authors: Authors

    def update(self, offer: Offer) -> bool:
        """False when somebody has voted since Slack was asked."""
        for vote in offer.votes:
            vote.person = self.people.get(vote.person_id, vote.person)
        return all(vote.person_id in self.people for vote in offer.votes)


def is_host(person: Person | Actor) -> bool:
    return person.id.startswith(HOST_PREFIX)


def linked_authors(context: Context, offer: Offer) -> Authors:
    return link_authors(offer.triggered_by, offer.requested_by, context.config().airflow_users)


async def authors_of(context: Context, offer: Offer, policy: Policy) -> Authors:
    authors = linked_authors(context, offer)
    principal = None if policy.self_approval else authors.triggering_principal
    return (
        authors if principal is None or await context.directory.has_account(principal) else authors.unknown_to_slack()
    )


async def read_voters(context: Context, offer: Offer, policy: Policy, max_age: timedelta, *also: str) -> Voters:
    """Raises SlackError when Slack cannot say. `also` holds people who are about to vote."""
    hosts = {vote.person_id: vote.person for vote in offer.votes if is_host(vote.person)}
    ids = sorted({*(vote.person_id for vote in offer.votes), *also} - hosts.keys())
    authors, people = await asyncio.gather(
        authors_of(context, offer, policy),
        asyncio.gather(*(context.directory.person(each, policy.groups, max_age) for each in ids)),
    )
    return Voters({**hosts, **{person.id: person for person in people}}, authors)


def may_vote(policy: Policy, person: Person, authors: Authors, *, breaks_glass: bool) -> Refusal | None:
    if is_host(person):
        return rules.may_break_glass_from_host(policy) or rules.check_self_approval(policy, person, authors)
    return (rules.may_break_glass if breaks_glass else rules.may_approve)(policy, person, authors)


def check_vote(policy: Policy, offer: Offer, vote: Vote, authors: Authors) -> Refusal | None:
    return (
        may_vote(policy, vote.person, authors, breaks_glass=vote.breaks_glass)
        or rules.check_reason(policy, vote.reason, required=vote.breaks_glass)
        or rules.check_confirmation(policy, offer.target, vote.confirmation)
    )


def tally(policy: Policy, offer: Offer, authors: Authors) -> Tally:
    valid = [
        vote
        for vote in sorted(offer.votes, key=lambda vote: vote.cast_at)
        if vote.fingerprint == offer.preview.fingerprint and check_vote(policy, offer, vote, authors) is None
    ]
    approvals = tuple(vote for vote in valid if not vote.breaks_glass)
    override = next((vote for vote in reversed(valid) if vote.breaks_glass), None)
    return Tally(quorum(policy, (vote.person for vote in approvals), authors), approvals, override)
