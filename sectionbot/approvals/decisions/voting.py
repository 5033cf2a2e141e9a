"""Approving, breaking glass, and taking an approval back."""

from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from sectionbot.approvals.closing import reopen
from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions.access import record_refusal, refuse
from sectionbot.approvals.decisions.ballots import fresh, votable
from sectionbot.approvals.directory import RECENT
from sectionbot.approvals.judging.consequences import enforce, stored_verdict
from sectionbot.approvals.judging.facts import as_gate_vote, load_facts
from sectionbot.approvals.judging.voters import linked_authors, read_overrider, read_voters
from sectionbot.approvals.lifecycle import Change
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.refusals import NewerRelease, NoVote, StaleDialog, UnknownOffer, unless_in
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.audit.entry import Event
from sectionbot.policies import gate
from sectionbot.policies.people import Person, is_host
from sectionbot.policies.refusals import NoPolicy, Refusal
from sectionbot.store.states import OPEN, Topic
from sectionbot.store.tables import Offer, Vote

FROM_A_SUMMARY = "Given on a summary card, whose dialog shows only the start of the details."
FOR_A_RETRY = "For a retry, which needs the whole policy."
log = structlog.get_logger()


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
    shown_at: datetime | None = None
    """When the dialog was drawn."""

    def vote_of(self, person: Person, now: datetime) -> Vote:
        return Vote(
            person_id=person.id,
            person=person,
            reason=(self.reason or "").strip() or None,
            confirmation=self.confirmation,
            protect_running=self.protect_running,
            breaks_glass=self.breaks_glass,
            cast_at=now,
        )


async def approve(context: Context, user_id: str, approval: Approval) -> Offer | Refusal:
    """Stores the vote without waiting for Airflow, which is read afresh before anything starts."""
    submitted_at = datetime.now(UTC)
    while True:
        if (offer := await _as_shown(context, approval)) is None:
            return UnknownOffer()
        if (policy := context.policy_of(offer)) is None:
            person = await context.directory.person(user_id, frozenset(), RECENT)
            return await refuse(context, offer, person, NoPolicy())
        # Votes from a summary card come by the hundred, and each is checked afresh before its release.
        # Any other vote takes only what Slack was asked after it came.
        max_age = RECENT if approval.paced else datetime.now(UTC) - submitted_at
        read = read_overrider if approval.breaks_glass else read_voters
        voters = await read(context, offer, policy, max_age, user_id)
        async with begin(context) as tx:
            offer = await tx.offer(offer.id)
            if context.policy_of(offer) is policy and voters.update(offer):
                facts = await load_facts(tx.session, policy, offer, voters.authors, tx.now)
                return await _cast(tx, offer, facts, voters.people[user_id], approval)


async def approve_from_host(context: Context, operator: Person, approval: Approval) -> Offer | Refusal:
    """Breaks glass without asking Slack anything."""
    assert is_host(operator.id) and approval.breaks_glass
    if (offer := await _as_shown(context, approval)) is None:
        return UnknownOffer()
    async with begin(context) as tx:
        offer = await tx.offer(offer.id)
        if (policy := context.policy_of(offer)) is None:
            return await record_refusal(tx, offer, operator, NoPolicy())
        facts = await load_facts(tx.session, policy, offer, linked_authors(context, offer), tx.now)
        return await _cast(tx, offer, facts, operator, approval)


async def withdraw(context: Context, offer_id: str, user_id: str) -> Offer | Refusal:
    """Anybody who has voted may withdraw, so Slack is not asked."""
    async with begin(context) as tx:
        if (offer := await tx.session.get(Offer, offer_id)) is None:
            return UnknownOffer()
        if refusal := unless_in(offer, OPEN):
            return refusal
        if (vote := next((vote for vote in offer.votes if vote.person_id == user_id), None)) is None:
            return NoVote()
        offer.votes.remove(vote)
        await tx.record(Event.WITHDRAWAL, offer, vote.person)
        policy = context.policy_of(offer)
        if not (policy and (await stored_verdict(tx, policy, offer)).deciding):
            await reopen(tx, offer)
        await tx.touch(offer)
        return offer


def check_not_overtaken(facts: gate.Facts, approval: Approval) -> NewerRelease | None:
    overtaken = approval.shown_at and not gate.one_is_enough(facts) and gate.is_overtaken(facts, approval.shown_at)
    return NewerRelease() if overtaken else None


async def store_vote(tx: Transaction, offer: Offer, facts: gate.Facts, vote: Vote, *, paced: bool = False) -> None:
    """Stores a vote that was checked. If it is the deciding one, the intent to start commits with it."""
    vote.reason = vote.reason or next((each.reason for each in offer.votes if each.person_id == vote.person_id), None)
    offer.votes[:] = [each for each in offer.votes if each.person_id != vote.person_id]
    await tx.session.flush()
    offer.votes.append(vote)
    await announce(tx, offer, even_if_quiet=True)
    verdict = gate.judge(facts.with_votes(as_gate_vote(each) for each in offer.votes if not each.restored))
    event = Event.OVERRIDE if vote.breaks_glass else Event.RETRY if verdict.one_is_enough else Event.APPROVAL
    note = FROM_A_SUMMARY if paced else FOR_A_RETRY if offer.attempts and event is Event.APPROVAL else None
    await tx.record(event, offer, vote.person, reason=vote.reason, note=note)
    log.info("Stored a vote", offer=offer.id, person=vote.person_id, breaks_glass=vote.breaks_glass)
    if vote.breaks_glass:
        offer.override_by, offer.override_reason, offer.reviewed_by = vote.person, vote.reason, None
        told = {"name": vote.person.name, "person": vote.person_id, "reason": vote.reason or ""}
        await tx.notify(Topic.OVERRIDE, tx.now, offer=offer, channel=facts.policy.channel, mentions=(), **told)
    if verdict.deciding:
        await tx.drop_intents(offer)
        await tx.apply(offer, Change.APPROVE)
        await tx.touch(offer, urgent=False)
        offer.decided_by, offer.reason = vote.person, vote.reason
        tx.intend(offer, offer.proposal.job, vote.person, vote.reason).paced = paced
    else:
        await tx.apply(offer, Change.REOPEN)
        await tx.touch(offer)


async def _as_shown(context: Context, approval: Approval) -> Offer | None:
    """Loads the offer, and reads it afresh if its stored proposal is not the one that the voter saw."""
    offer = await context.offer(approval.offer_id)
    return await fresh(context, offer) if offer and offer.preview.fingerprint != approval.fingerprint else offer


async def _cast(
    tx: Transaction, offer: Offer, facts: gate.Facts, person: Person, approval: Approval
) -> Offer | Refusal:
    vote = approval.vote_of(person, tx.now)
    if offer.state in OPEN and (verdict := gate.judge(facts)).closure:
        await enforce(tx, offer, verdict)
    if refusal := (
        gate.check_vote(facts, as_gate_vote(vote))
        or unless_in(offer, votable(vote.breaks_glass))
        or check_not_overtaken(facts, approval)
        or (StaleDialog() if approval.fingerprint != offer.preview.fingerprint else None)
    ):
        return await record_refusal(tx, offer, person, refusal)
    await store_vote(tx, offer, facts, vote, paced=approval.paced)
    return offer
