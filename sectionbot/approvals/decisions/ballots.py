"""Gathers what a person is shown before they vote."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions.access import Access, access_to, had_access, refuse
from sectionbot.approvals.decisions.choosing import votes_at_stake
from sectionbot.approvals.directory import RECENT
from sectionbot.approvals.judging.consequences import adopt_voters
from sectionbot.approvals.judging.facts import load_facts
from sectionbot.approvals.judging.peers import precedents_of
from sectionbot.approvals.judging.voters import linked_authors, read_overrider, read_voters
from sectionbot.approvals.kinds.registry import kind_of
from sectionbot.approvals.proposals import changed_source
from sectionbot.approvals.refusals import Obstacle, OnlyInAirflow, UnknownOffer, unless_in
from sectionbot.approvals.search.background import Background, background_of
from sectionbot.forms.form import Values
from sectionbot.policies import gate
from sectionbot.policies.delegations import Delegation, delegation_behind
from sectionbot.policies.ordering import Precedents
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.refusals import Refusal, Superseded
from sectionbot.policies.roles import Role
from sectionbot.policies.rules import may_vote
from sectionbot.store.states import OPEN, Cause, State
from sectionbot.store.tables import Offer, Proposal, Vote


@dataclass(frozen=True)
class Ballot:
    """A ballot holds what a person is asked to confirm."""

    offer: Offer
    proposal: Proposal
    policy: Policy
    verdict: gate.Verdict
    """The gate would say this if the person voted."""
    precedents: Precedents
    changed_source: tuple[str, str] | None
    breaks_glass: bool
    shown_at: datetime
    background: Background
    own_vote: Vote | None
    """The person has already given this approval."""
    role: Role
    """The approval would be given for this step, and in this approver's place."""
    delegation: Delegation | None
    needs_evidence: bool = False
    may_choose: bool = False
    takes_time: bool = False
    """The choices include a time for the start."""
    chooses: bool = False
    """The dialog has inputs for the proposal's choices."""
    at_stake: Sequence[Vote] = ()
    """The person is changing the choices, which voids these votes. `verdict` does not count them."""
    preset: Values = field(default_factory=dict)
    """The inputs start with these values, which the person chose by their click."""


async def open_ballot(
    context: Context, offer_id: str, user_id: str, *, breaks_glass: bool = False, chooses: bool = False
) -> Ballot | Refusal:
    def rule(offer: Offer, policy: Policy, person: Person) -> Refusal | None:
        return may_vote(policy, person, linked_authors(context, offer), breaks_glass=breaks_glass)

    async def read_early(offer: Offer) -> Offer | None:
        """Airflow is read while Slack is asked, but never for a stranger, who must cause no load there."""
        is_likely = not breaks_glass and await had_access(context, offer, user_id, rule)
        return await fresh(context, offer) if is_likely else None

    if (offer := await context.offer(offer_id)) is None:
        return UnknownOffer()
    urgent = (lambda policy: policy.break_glass) if breaks_glass else None
    access, early = await asyncio.gather(access_to(context, offer, user_id, RECENT, rule, urgent), read_early(offer))
    if isinstance(access, Refusal):
        return access
    offer = early or await fresh(context, offer)
    return check_votable(offer, breaks_glass=breaks_glass) or await ballot_for(
        context, replace(access, offer=offer), offer.proposal, breaks_glass=breaks_glass, chooses=chooses
    )


async def ballot_for(
    context: Context,
    access: Access,
    proposal: Proposal,
    *,
    breaks_glass: bool = False,
    chooses: bool = False,
    source: str | None = None,
) -> Ballot | Refusal:
    """`source` is the Dag's file, for a proposal that is not stored yet."""
    offer, policy, person, now = access.offer, access.policy, access.person, datetime.now(UTC)
    if breaks_glass:
        voters = await read_overrider(context, offer, policy, RECENT, person.id)
    else:
        voters = await read_voters(context, offer, policy, RECENT, person.id)
    known = [vote.person for vote in offer.votes]
    voters.update(offer)
    if policy.in_order and known != [vote.person for vote in offer.votes]:
        await adopt_voters(context, offer.id, voters)
    async with context.database.read() as session:
        facts = await load_facts(session, policy, offer, voters.authors, now, proposal)
        precedents = await precedents_of(session, offer)
        sources = await changed_source(session, proposal, source)
    if refusal := gate.check_voter(facts, person, breaks_glass=breaks_glass):
        return await refuse(context, offer, person, refusal)
    # An override and a retry by one approver start at once, and the Retry dialog has no inputs for choices.
    takes_time = proposal is offer.proposal and not (breaks_glass or gate.one_is_enough(facts))
    may_begin = not gate.check_voter(facts.with_votes(()), person, breaks_glass=breaks_glass)
    may_choose = may_begin and (offer.takes_values or takes_time)
    chooses = may_choose and (chooses or offer.lacks_values)
    facts = replace(facts, votes=(), not_before=None) if chooses else facts
    verdict = gate.predict(facts, person, breaks_glass=breaks_glass)
    if isinstance(verdict.closure, Superseded):
        return verdict.closure
    own = next((vote for vote in proposal.votes if vote.person_id == person.id and not vote.restored), None)
    background = await background_of(context, offer)
    if background.figures.are_lost(offer):
        return Obstacle(Cause.TABLES_LOST)
    role = Role(person) if breaks_glass else gate.role_of(facts, person)
    assert isinstance(role, Role)
    signs_as = role, delegation_behind(role.person, facts.delegations)
    ballot = Ballot(
        offer, proposal, policy, verdict, precedents, sources, breaks_glass, now, background, own, *signs_as
    )
    needs_evidence = gate.check_evidence(facts, gate.Vote(person, now, breaks_glass=breaks_glass)) is not None
    at_stake = votes_at_stake(offer, person.id) if chooses else ()
    return replace(
        ballot,
        needs_evidence=needs_evidence,
        may_choose=may_choose,
        takes_time=takes_time,
        chooses=chooses,
        at_stake=at_stake,
    )


async def fresh(context: Context, offer: Offer) -> Offer:
    """Reads an open offer's proposal afresh."""
    if offer.state not in OPEN:
        return offer
    return await context.runs.for_dialogs.share(
        offer.id, lambda: kind_of(offer).refresh(context, offer, before_start=False)
    )


def check_votable(offer: Offer, *, breaks_glass: bool) -> Refusal | None:
    refusal = unless_in(offer, OPEN if breaks_glass else (State.WAITING,))
    return refusal or (None if offer.takes_votes else OnlyInAirflow())
