"""A release: every rule once more on fresh facts, and then the three writes."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import structlog

from sectionbot.airflow_client.errors import AirflowError
from sectionbot.approvals.context import release_owner
from sectionbot.approvals.head_start import refresh_for_release
from sectionbot.approvals.jobs.late_clears import expect_one_more_try
from sectionbot.approvals.jobs.work import Work
from sectionbot.approvals.obstruction import closure_of, names_of
from sectionbot.approvals.peers import Blocker, blocker, supersede_older
from sectionbot.approvals.tally import Tally, Voters, is_host, linked_authors, read_voters, tally
from sectionbot.approvals.transaction import Transaction
from sectionbot.audit.entry import Event
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.refusals import AnotherRunning, Superseded
from sectionbot.policies.timing import expires_at
from sectionbot.sections.release import UnlockRefused, lock, read_release, unlock
from sectionbot.store.states import Cause, Stage, State

# The deciding vote's own lookup is that fresh, and Slack allows only 20 a minute.
JUST_NOW = timedelta(seconds=2)
TURN_CHECK = timedelta(minutes=1)
log = structlog.get_logger()


async def release(work: Work) -> None:
    if (policy := work.context.policy_of(work.offer)) is None:
        async with work.step() as tx:
            return await _call_off(work, tx)
    if await _must_wait(work, policy):
        return None
    read, voters = await asyncio.gather(refresh_for_release(work.context, work.offer), _read_voters(work, policy))
    async with work.step() as tx:
        if work.context.policy_of(work.offer) is not policy or work.offer.revision != read.revision:
            return None
        if not voters.update(work.offer) or (counted := await _judge(work, tx, policy, voters)) is None:
            return None
    assert counted.deciding
    await work.confirm_claim()
    try:
        await unlock(work.airflow, read.address, read.manifest_id, read.preview, release_owner(read))
    except UnlockRefused as refused:
        await lock_again(work)
        async with work.step() as tx:
            return await tx.close(work.offer, *closure_of(refused.obstacle))
    except AirflowError as error:
        await work.write_failed(error)
        raise
    async with work.step() as tx:
        await work.about_to_clear(tx)
    note = airflow_note("Released", work.offer.released_by, work.intent.reason)
    await work.clear(note, protect_running=counted.deciding.protect_running)
    async with work.step() as tx:
        return await released(work, tx)


async def released(work: Work, tx: Transaction, note: str | None = None) -> None:
    """The clear has taken effect."""
    offer, intent = work.offer, work.intent
    await tx.session.delete(intent)
    await tx.move(offer, State.RUNNING)
    offer.cleared = intent.clearing
    expect_one_more_try(offer, work.clearing)
    offer.released_at = offer.attempt_started_at = tx.now
    approvers = tuple(tx.actor(offer, person) for person in offer.released_by)
    offer.chain_head = await tx.record(
        Event.RELEASE, offer, intent.person, reason=intent.reason, approvers=approvers, note=note
    )
    log.info("Released a section", offer=offer.id)
    if policy := work.context.policy_of(offer):
        await supersede_older(tx, policy, offer)


async def is_unlocked(work: Work) -> bool:
    """By this offer's release record, and nobody else's."""
    record = await read_release(work.airflow, work.offer.address)
    return record is not None and record.owner == release_owner(work.offer)


async def lock_again(work: Work) -> bool:
    """Whether there was anything to lock."""
    if unlocked := await is_unlocked(work):
        await work.confirm_claim()
        await lock(work.airflow, work.offer.address)
    return unlocked


async def _read_voters(work: Work, policy: Policy) -> Voters:
    offer = work.offer
    stored = Voters({vote.person_id: vote.person for vote in offer.votes}, linked_authors(work.context, offer))
    override = tally(policy, offer, stored.authors).override
    if override and is_host(override.person):
        return stored
    return await read_voters(work.context, offer, policy, JUST_NOW)


async def _must_wait(work: Work, policy: Policy) -> bool:
    """Spares Airflow and Slack while the release could not start anyway."""
    breaks_glass = any(vote.breaks_glass for vote in work.offer.votes)
    async with work.context.database.read() as session:
        blocked = await blocker(session, policy, work.offer, datetime.now(UTC), breaks_glass=breaks_glass)
    if blocked is None:
        return False
    async with work.step() as tx:
        return await _yield_to(
            work, tx, await blocker(tx.session, policy, work.offer, tx.now, breaks_glass=breaks_glass)
        )


async def _judge(work: Work, tx: Transaction, policy: Policy, voters: Voters) -> Tally | None:
    """The last word. Returns the votes when the release is to begin."""
    offer, intent = work.offer, work.intent
    work.give_way_to_a_stop()
    expiry = expires_at(policy, offer.offered_at)
    if expiry and expiry <= tx.now:
        await tx.close(offer, State.EXPIRED)
        return None
    counted = tally(policy, offer, voters.authors)
    if (deciding := counted.deciding) is None:
        await _call_off(work, tx)
        return None
    blocked = await blocker(tx.session, policy, offer, tx.now, breaks_glass=deciding.breaks_glass)
    if await _yield_to(work, tx, blocked):
        return None
    if offer.preview.active and deciding.protect_running:
        await work.postpone(tx, Cause.TASKS_ACTIVE, names_of(offer.preview.active))
        return None
    await tx.move(offer, State.RELEASING)
    offer.decided_by, offer.reason = intent.person, intent.reason = deciding.person, deciding.reason
    for vote in offer.votes:
        vote.counted = vote in (*counted.votes, counted.override)
    intent.stage, intent.clearing = Stage.UNLOCKING, offer.preview.clearing
    return counted


async def _yield_to(work: Work, tx: Transaction, blocked: Blocker | None) -> bool:
    if isinstance(blocked, Superseded):
        await tx.close(work.offer, State.SUPERSEDED, Cause.NEWER_RUN, blocked.run_id)
    elif isinstance(blocked, AnotherRunning):
        await work.postpone(tx, Cause.ANOTHER_RUNNING, blocked.run_id, tx.now + TURN_CHECK)
    elif blocked:
        await work.postpone(tx, Cause.HELD, work.context.words.refusal(blocked), blocked.opens_at)
    return blocked is not None


async def _call_off(work: Work, tx: Transaction) -> None:
    await work.tell_not_done(tx, Cause.QUORUM_LOST)
    await tx.reopen(work.offer, Cause.QUORUM_LOST)
    await tx.record(Event.REFUSAL, work.offer, note=work.context.words.cause(Cause.QUORUM_LOST, None))


def airflow_note(verb: str, people: Sequence[Person], reason: str | None) -> str:
    names = ", ".join(f"{person.name} ({person.email or person.id})" for person in people)
    return f"{verb} through sectionbot by {names}" + (f": {reason}" if reason else ".")
