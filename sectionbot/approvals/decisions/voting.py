"""Approving, breaking glass, and taking an approval back."""

from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions.access import authorize, record_refusal, refuse, unless_in
from sectionbot.approvals.directory import FRESH, RECENT
from sectionbot.approvals.head_start import HeadStart
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.peers import Blocker, blocker, precedents_of
from sectionbot.approvals.refreshing import refresh_offer
from sectionbot.approvals.refusals import NoVote, StaleDialog, UnknownOffer
from sectionbot.approvals.tally import Voters, check_vote, is_host, linked_authors, may_vote, read_voters, tally
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.audit.entry import Event
from sectionbot.policies.ordering import Precedents
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.quorum import Quorum, quorum
from sectionbot.policies.refusals import NoPolicy, Refusal, Superseded
from sectionbot.store.states import OPEN, Job, State, Topic
from sectionbot.store.tables import Offer, Vote

FROM_A_SUMMARY = "Given on a summary card, whose dialog shows only the start of the details."
log = structlog.get_logger()


@dataclass(frozen=True)
class Ballot:
    """What a person is asked to confirm."""

    offer: Offer
    policy: Policy
    person: Person
    quorum_after: Quorum
    """As it would be with this person's approval."""
    blocker: Blocker | None
    precedents: Precedents
    breaks_glass: bool

    @property
    def decides(self) -> bool:
        return self.breaks_glass or self.quorum_after.met


@dataclass(frozen=True)
class Approval:
    """What a person confirmed."""

    offer_id: str
    fingerprint: str
    reason: str | None = None
    confirmation: str | None = None
    protect_running: bool = True
    breaks_glass: bool = False
    paced: bool = False


async def open_ballot(context: Context, offer_id: str, user_id: str, *, breaks_glass: bool = False) -> Ballot | Refusal:
    def rule(offer: Offer, policy: Policy, person: Person) -> Refusal | None:
        return may_vote(policy, person, linked_authors(context, offer), breaks_glass=breaks_glass)

    if isinstance(access := await authorize(context, offer_id, user_id, RECENT, rule), Refusal):
        return access
    policy, person = access.policy, access.person
    offer = await fresh(context, access.offer)
    if moved_on := unless_in(offer, _votable(breaks_glass)):
        return moved_on
    voters = await read_voters(context, offer, policy, RECENT)
    if refusal := may_vote(policy, person, voters.authors, breaks_glass=breaks_glass):
        return await refuse(context, offer, person, refusal)
    voters.update(offer)
    counted = tally(policy, offer, voters.authors)
    async with context.database.read() as session:
        blocked = await blocker(session, policy, offer, datetime.now(UTC), breaks_glass=breaks_glass)
        earlier = await precedents_of(session, offer)
    if isinstance(blocked, Superseded):
        return blocked
    after = quorum(policy, (*counted.quorum.counted, person), voters.authors)
    return Ballot(offer, policy, person, after, blocked, earlier, breaks_glass)


async def fresh(context: Context, offer: Offer) -> Offer:
    """An open offer with its preview read afresh. Simultaneous clicks share the reading."""
    if offer.state in OPEN:
        offer, _ = await context.readings.share(offer.id, lambda: refresh_offer(context, offer))
    return offer


async def approve(context: Context, user_id: str, approval: Approval) -> Offer | Refusal:
    """Store the vote. It is the release that waits for Airflow to be read afresh."""
    while True:
        if (offer := await _as_shown(context, approval)) is None:
            return UnknownOffer()
        if (policy := context.policy_of(offer)) is None:
            return await refuse(
                context, offer, await context.directory.person(user_id, frozenset(), RECENT), NoPolicy()
            )
        head_start = HeadStart(context, offer) if _may_release_now(context, offer, policy, approval) else None
        # Votes from a summary card come by the hundred, and each is checked afresh before its release.
        voters = await read_voters(context, offer, policy, RECENT if approval.paced else FRESH, user_id)
        async with begin(context) as tx:
            offer = await tx.offer(offer.id)
            if context.policy_of(offer) is policy and voters.update(offer):
                revision = offer.revision
                result = await _cast(tx, offer, policy, voters, voters.people[user_id], approval)
                if head_start:
                    head_start.note_vote(revision, offer.revision)
                return result


async def approve_from_host(context: Context, operator: Person, approval: Approval) -> Offer | Refusal:
    """Break glass without asking Slack anything."""
    assert is_host(operator) and approval.breaks_glass
    if (offer := await _as_shown(context, approval)) is None:
        return UnknownOffer()
    async with begin(context) as tx:
        offer = await tx.offer(offer.id)
        if (policy := context.policy_of(offer)) is None:
            return await record_refusal(tx, offer, operator, NoPolicy())
        return await _cast(tx, offer, policy, Voters({}, linked_authors(context, offer)), operator, approval)


async def withdraw(context: Context, offer_id: str, user_id: str) -> Offer | Refusal:
    """Needs no right but having voted, and no answer from Slack."""
    async with begin(context) as tx:
        if (offer := await tx.session.get(Offer, offer_id)) is None:
            return UnknownOffer()
        if refusal := unless_in(offer, OPEN):
            return refusal
        if (vote := next((vote for vote in offer.votes if vote.person_id == user_id), None)) is None:
            return NoVote()
        offer.votes.remove(vote)
        policy = context.policy_of(offer)
        if not (policy and tally(policy, offer, linked_authors(context, offer)).deciding):
            await tx.reopen(offer)
        await tx.touch(offer)
        await tx.record(Event.WITHDRAWAL, offer, vote.person)
        return offer


def _may_release_now(context: Context, offer: Offer, policy: Policy, approval: Approval) -> bool:
    enough = approval.breaks_glass or len(offer.votes) + 1 >= policy.approvals
    return enough and offer.state is State.WAITING and not approval.paced and offer.airflow in context.airflows


def _votable(breaks_glass: bool) -> tuple[State, ...]:
    return OPEN if breaks_glass else (State.WAITING,)


async def _as_shown(context: Context, approval: Approval) -> Offer | None:
    """The offer, read afresh if its stored preview is not the one that the voter saw."""
    offer = await context.offer(approval.offer_id)
    return await fresh(context, offer) if offer and offer.preview.fingerprint != approval.fingerprint else offer


async def _cast(
    tx: Transaction, offer: Offer, policy: Policy, voters: Voters, person: Person, approval: Approval
) -> Offer | Refusal:
    vote = Vote(
        person_id=person.id,
        person=person,
        fingerprint=approval.fingerprint,
        reason=(approval.reason or "").strip() or None,
        confirmation=approval.confirmation,
        protect_running=approval.protect_running,
        breaks_glass=approval.breaks_glass,
        cast_at=tx.now,
    )
    if offer.state in OPEN and offer.expires_at and offer.expires_at <= tx.now:
        await tx.close(offer, State.EXPIRED)
    if refusal := (
        check_vote(policy, offer, vote, voters.authors)
        or unless_in(offer, _votable(vote.breaks_glass))
        or (StaleDialog() if vote.fingerprint != offer.preview.fingerprint else None)
    ):
        return await record_refusal(tx, offer, person, refusal)
    offer.votes[:] = [each for each in offer.votes if each.person_id != person.id]
    await tx.session.flush()
    offer.votes.append(vote)
    await announce(tx, offer, even_if_quiet=True)
    event = Event.OVERRIDE if vote.breaks_glass else Event.APPROVAL
    await tx.record(event, offer, person, reason=vote.reason, note=FROM_A_SUMMARY if approval.paced else None)
    log.info("Stored a vote", offer=offer.id, person=person.id, breaks_glass=vote.breaks_glass)
    if vote.breaks_glass:
        offer.override_by, offer.reviewed_by = person, None
        facts = {"name": person.name, "person": person.id, "reason": vote.reason or ""}
        await tx.notify(Topic.OVERRIDE, tx.now, offer=offer, channel=policy.channel, mentions=(), **facts)
    if tally(policy, offer, voters.authors).deciding:
        await tx.drop_intents(offer)
        await tx.move(offer, State.APPROVED)
        offer.decided_by, offer.reason = person, vote.reason
        tx.intend(offer, Job.RELEASE, person, vote.reason).paced = approval.paced
    else:
        await tx.move(offer, State.WAITING)
    await tx.touch(offer, urgent=offer.state is State.WAITING)
    return offer
