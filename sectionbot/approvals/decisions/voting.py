"""Approving, breaking glass, and taking an approval back."""

import asyncio
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import structlog
from pydantic import TypeAdapter

from sectionbot.approvals.context import Context
from sectionbot.approvals.decisions import kept_votes
from sectionbot.approvals.decisions.access import record_refusal, refuse
from sectionbot.approvals.decisions.ballots import check_votable, fresh
from sectionbot.approvals.decisions.choosing import change_choices, check_shown
from sectionbot.approvals.directory import RECENT, SlackError
from sectionbot.approvals.judging.consequences import enforce, recount, void_stale_votes
from sectionbot.approvals.judging.facts import as_gate_vote, load_facts
from sectionbot.approvals.judging.voters import Voters, linked_authors, read_overrider, read_voters
from sectionbot.approvals.lifecycle import Change
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.notify.evidence import share_evidence
from sectionbot.approvals.notify.turns import ask_next_step
from sectionbot.approvals.refusals import (
    CheckEnded,
    NeverConfirmed,
    NewerRelease,
    NoVote,
    StaleDialog,
    Unconfirmed,
    UnknownOffer,
    unless_in,
)
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.audit.entry import Actor, Event
from sectionbot.forms.choices import Choices, is_same_preview
from sectionbot.policies import gate
from sectionbot.policies.chosen_time import check_chosen_time
from sectionbot.policies.evidence import EvidenceFile, without_copies
from sectionbot.policies.people import Person, is_host
from sectionbot.policies.policy import Policy
from sectionbot.policies.refusals import NoPolicy, NotYourTurn, Refusal, RoleChanged
from sectionbot.policies.rules import right_to_override
from sectionbot.store.states import OPEN, State, Topic
from sectionbot.store.tables import KeptVote, Offer, Vote

FROM_A_SUMMARY = "Given on a summary card, whose dialog shows only the start of the details."
FOR_A_RETRY = "For a retry, which needs the whole policy."
# A vote is stored as kept once Slack has taken this many seconds, so that it would outlive the process.
KEEP_AFTER = 2.0
OWN_TRY = timedelta(seconds=30)
KEPT_FOR = gate.OVERRIDE_LASTS
OLDEST_ANSWER = timedelta(seconds=30)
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
    choices: Choices | None = None
    """The voter made these. None means those that the fingerprint covers."""
    starts_over: bool = False
    """The voter was warned that their choices void the other votes."""
    role: str = ""
    """The key of the role that the dialog showed."""
    evidence: tuple[EvidenceFile, ...] = ()

    def vote_of(self, person: Person, now: datetime) -> Vote:
        return Vote(
            person_id=person.id,
            person=person,
            reason=(self.reason or "").strip() or None,
            confirmation=self.confirmation,
            protect_running=self.protect_running,
            breaks_glass=self.breaks_glass,
            cast_at=now,
            evidence=self.evidence,
            attached_at=now if self.evidence else None,
        )


_APPROVAL = TypeAdapter(Approval)


async def approve(context: Context, user_id: str, approval: Approval) -> Offer | Refusal:
    """Stores the vote without waiting for Airflow, which is read afresh before anything starts.

    If Slack is slow or fails, the vote is kept. The answer is `Unconfirmed` if its check has to be finished later.
    """
    submitted_at = datetime.now(UTC)
    if (offer := await context.offer(approval.offer_id)) is None:
        return UnknownOffer()
    if mistake := await check_typing(context, offer, user_id, approval):
        return mistake
    offer = await _as_shown(context, offer, approval)
    vote = as_kept(offer, user_id, approval, submitted_at)
    try:
        return await _check_and_cast(context, offer, vote, KEEP_AFTER, is_kept=False)
    except (SlackError, TimeoutError) as error:
        if isinstance(error, SlackError) and not error.may_pass:
            raise
    vote.due_at += OWN_TRY
    await kept_votes.keep(context, vote)
    try:
        return await finish(context, vote)
    except SlackError as error:
        log.warning("A vote waits for Slack", offer=offer.id, person=user_id, error=str(error))
        await kept_votes.hand_over(context, vote)
        return Unconfirmed()


async def check_typing(
    context: Context, offer: Offer, user_id: str, approval: Approval, *, whole_policy: bool = False
) -> Refusal | None:
    """This comes before any lookup, because Slack marks a mistake in the open dialog only for three seconds.

    `whole_policy` is for a retry whose dialog asked for all that the policy requires.
    """
    if (policy := context.policy_of(offer)) is None:
        return None
    async with context.database.read() as session:
        facts = await load_facts(session, policy, offer, linked_authors(context, offer), datetime.now(UTC))
    person = context.directory.last_known(user_id)
    vote = as_gate_vote(approval.vote_of(person, facts.now))
    mistake = gate.check_typing(replace(facts, earlier=None) if whole_policy else facts, vote)
    if approval.choices:
        mistake = mistake or check_chosen_time(facts, approval.choices.not_before, user_id, approval.role)
    return mistake and await refuse(context, offer, person, mistake)


async def finish(context: Context, vote: KeptVote, patience: float | None = None) -> Offer | Refusal:
    """Checks a kept vote. It stays kept if this raises SlackError, or TimeoutError after `patience` seconds."""
    offer = await context.offer(vote.offer_id)
    assert offer
    return await _check_and_cast(context, offer, vote, patience, is_kept=True)


def as_kept(offer: Offer, user_id: str, approval: Approval, submitted_at: datetime) -> KeptVote:
    shown = replace(approval, shown_at=approval.shown_at or submitted_at)
    return KeptVote(
        offer_id=offer.id,
        person_id=user_id,
        proposal_id=offer.proposal.id,
        approval=_APPROVAL.dump_json(shown).decode(),
        submitted_at=submitted_at,
        due_at=submitted_at,
    )


def approval_of(vote: KeptVote) -> Approval:
    return _APPROVAL.validate_json(vote.approval)


async def approve_from_host(context: Context, operator: Person, approval: Approval) -> Offer | Refusal:
    """Breaks glass without asking Slack anything."""
    assert is_host(operator.id) and approval.breaks_glass
    if (offer := await context.offer(approval.offer_id)) is None:
        return UnknownOffer()
    await _as_shown(context, offer, approval)
    async with begin(context) as tx:
        offer = await tx.offer(offer.id)
        if (policy := context.policy_of(offer)) is None:
            return await record_refusal(tx, offer, operator, NoPolicy(context.broken_file_of(offer.dag_id)))
        facts = await load_facts(tx.session, policy, offer, linked_authors(context, offer), tx.now)
        return await _cast(tx, offer, facts, operator, approval)


async def withdraw(context: Context, offer_id: str, user_id: str) -> Offer | Refusal:
    """Anybody who has voted may withdraw, so Slack is not asked."""
    async with begin(context) as tx:
        if (offer := await tx.session.get(Offer, offer_id)) is None:
            return UnknownOffer()
        if refusal := unless_in(offer, OPEN):
            return refusal
        was_kept = await kept_votes.drop(tx, offer, user_id)
        if (vote := next((vote for vote in offer.votes if vote.person_id == user_id), None)) is None:
            return offer if was_kept else NoVote()
        offer.votes.remove(vote)
        await tx.record(Event.WITHDRAWAL, offer, tx.actor(offer, vote.person, vote.step))
        await recount(tx, offer)
        return offer


def check_not_overtaken(facts: gate.Facts, approval: Approval) -> NewerRelease | None:
    overtaken = approval.shown_at and not gate.one_is_enough(facts) and gate.is_overtaken(facts, approval.shown_at)
    return NewerRelease() if overtaken else None


async def store_vote(tx: Transaction, offer: Offer, facts: gate.Facts, vote: Vote, *, paced: bool = False) -> None:
    """Stores a vote that was checked. If it is the deciding one, the intent to start commits with it."""
    placed = gate.in_role(facts, as_gate_vote(vote))
    vote.person, vote.step, vote.cast_at = placed.person, placed.step, placed.at
    new_files = vote.evidence
    if own := next((each for each in offer.votes if each.person_id == vote.person_id), None):
        vote.reason, vote.attached_at = vote.reason or own.reason, own.attached_at or vote.attached_at
        vote.evidence = without_copies([*own.evidence, *new_files])
    offer.votes[:] = [each for each in offer.votes if each.person_id != vote.person_id]
    await tx.session.flush()
    offer.votes.append(vote)
    await announce(tx, offer, even_if_quiet=True)
    await share_evidence(tx, offer, vote.person, new_files)
    verdict = gate.judge(facts.with_votes(as_gate_vote(each) for each in offer.votes if not each.restored))
    await void_stale_votes(tx, offer, verdict)
    await _record_vote(tx, offer, facts, verdict, vote, paced=paced)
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
        await ask_next_step(tx, offer, facts, verdict)


async def _record_vote(
    tx: Transaction, offer: Offer, facts: gate.Facts, verdict: gate.Verdict, vote: Vote, *, paced: bool
) -> None:
    if vote.breaks_glass:
        actor = Actor.of(vote.person, right_to_override(facts.policy, vote.person))
        await tx.record(
            Event.OVERRIDE, offer, actor, reason=vote.reason, note=tx.context.words.overridden(facts, verdict)
        )
        return
    event = Event.RETRY if verdict.one_is_enough else Event.APPROVAL
    note = FROM_A_SUMMARY if paced else FOR_A_RETRY if offer.attempts and event is Event.APPROVAL else None
    actor = tx.actor(offer, vote.person, vote.step)
    await tx.record(event, offer, actor, reason=vote.reason, note=note, evidence=vote.evidence)


async def _as_shown(context: Context, offer: Offer, approval: Approval) -> Offer:
    """Reads the offer afresh if its stored proposal is not the one that the voter saw."""
    return offer if is_same_preview(offer.preview.fingerprint, approval.fingerprint) else await fresh(context, offer)


async def _check_and_cast(
    context: Context, offer: Offer, vote: KeptVote, patience: float | None, *, is_kept: bool
) -> Offer | Refusal:
    approval = approval_of(vote)
    while True:
        policy, voters = context.policy_of(offer), None
        if policy and not _has_lapsed(vote):
            async with asyncio.timeout(patience):
                voters = await _read_voters(context, offer, policy, vote)
        async with begin(context) as tx:
            offer = await tx.offer(offer.id)
            if context.policy_of(offer) is not policy or (voters and not voters.update(offer)):
                continue
            if is_kept and not await kept_votes.take(tx, vote):
                return CheckEnded()
            person = voters.people[vote.person_id] if voters else context.directory.last_known(vote.person_id)
            if policy and voters:
                facts = await load_facts(tx.session, policy, offer, voters.authors, tx.now)
                result = await _cast(tx, offer, facts, person, approval, vote if is_kept else None)
            else:
                why = NeverConfirmed() if policy else NoPolicy(context.broken_file_of(offer.dag_id))
                result = await record_refusal(tx, offer, person, why)
            if is_kept and isinstance(result, Refusal):
                await kept_votes.tell_not_counted(tx, offer, vote, context.words.refusal(result))
            return result


def _has_lapsed(vote: KeptVote) -> bool:
    return datetime.now(UTC) - vote.submitted_at >= KEPT_FOR


async def _read_voters(context: Context, offer: Offer, policy: Policy, vote: KeptVote) -> Voters:
    # Votes from a summary card come by the hundred, and each is checked afresh before its release.
    # Any other vote takes only what Slack was asked after it came.
    approval, waited = approval_of(vote), datetime.now(UTC) - vote.submitted_at
    max_age = min(max(waited, RECENT) if approval.paced else waited, OLDEST_ANSWER)
    read = read_overrider if approval.breaks_glass else read_voters
    return await read(context, offer, policy, max_age, vote.person_id)


async def _cast(
    tx: Transaction, offer: Offer, facts: gate.Facts, person: Person, approval: Approval, kept: KeptVote | None = None
) -> Offer | Refusal:
    # The hour of an override counts from when the person gave it.
    vote = approval.vote_of(person, kept.submitted_at if kept and approval.breaks_glass else tx.now)
    if offer.state in OPEN and (verdict := gate.judge(facts)).closure:
        await enforce(tx, offer, verdict)
    unseen = check_shown(offer, person.id, approval.fingerprint, approval.choices, was_warned=approval.starts_over)
    changed = None if unseen or approval.choices == offer.proposal.choices else approval.choices
    if changed is not None:
        facts = replace(facts, votes=(), not_before=changed.not_before)
    if refusal := (
        gate.check_vote(facts if offer.state is State.WAITING else facts.unordered, as_gate_vote(vote))
        or check_votable(offer, breaks_glass=vote.breaks_glass)
        or check_not_overtaken(facts, approval)
        or (StaleDialog() if kept and kept.proposal_id != offer.proposal.id else unseen)
        or gate.check_evidence(facts, as_gate_vote(vote), approval.shown_at)
        or gate.check_role(facts, as_gate_vote(vote), approval.role)
    ):
        if isinstance(refusal, NotYourTurn | RoleChanged):
            # Slack's answers may have opened an earlier step again, which the card does not show yet.
            await tx.touch(offer)
        return await record_refusal(tx, offer, person, refusal)
    await kept_votes.drop(tx, offer, person.id)
    if changed is not None:
        await change_choices(tx, offer, person, changed)
    await store_vote(tx, offer, facts, vote, paced=approval.paced)
    return offer
