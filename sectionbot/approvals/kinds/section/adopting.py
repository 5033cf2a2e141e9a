"""Takes over a release that the plugin has allowed in Airflow, so that it is logged and followed like any other."""

from sectionbot.approvals.attempts.results import add_attempt
from sectionbot.approvals.closing import void_votes
from sectionbot.approvals.lifecycle import Change
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.proposals import keep_source
from sectionbot.approvals.transaction import Transaction
from sectionbot.audit.entry import Actor, Event
from sectionbot.forms.choices import Choices
from sectionbot.sections.airflow_releases import AirflowRelease
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.preview import Preview
from sectionbot.sections.release_record import BY_AIRFLOW_USER
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.states import Cause, Job
from sectionbot.store.tables import Offer


async def adopt(tx: Transaction, offer: Offer, snapshot: RunSnapshot, release: AirflowRelease) -> None:
    """Call this once the release's clear has landed."""
    await announce(tx, offer, even_if_quiet=True)
    if offer.votes:
        await void_votes(tx, offer, list(offer.votes), Cause.RELEASED_IN_AIRFLOW, release.user)
    await tx.drop_intents(offer)
    await keep_source(tx, snapshot.source)
    offer.proposal.preview, offer.proposal.earlier_code = _as_released(offer, snapshot, release), None
    offer.proposal.choices = Choices(release.values)
    offer.airflow_release, offer.decided_by, offer.reason = release, None, None
    await tx.apply(offer, Change.RELEASE_IN_AIRFLOW)
    # A new offer's proposal gets its id here.
    await tx.session.flush()
    attempt = await add_attempt(tx, offer, Job.RELEASE, None, offer.preview.clearing, min(release.at, tx.now))
    attempt.chain_head = await tx.record(
        Event.RELEASE,
        offer,
        Actor(id=BY_AIRFLOW_USER + release.user, name=release.user, qualification="run_in_airflow"),
        reason=release.note,
        note=f"Released in Airflow at {release.at:%Y-%m-%d %H:%M:%S %Z}. Airflow allows that without the policy.",
    )


def _as_released(offer: Offer, snapshot: RunSnapshot, release: AirflowRelease) -> Preview:
    """The Dag may have changed since the release, so the code is the one that the plugin saw."""
    preview, code = snapshot.preview(offer.address), release.code
    beyond = snapshot.around(offer.address, snapshot.offers[offer.address], release.beyond)
    clearing = (
        Clearing.of(snapshot.run, beyond)
        .then(preview.clearing)
        .as_already_sent()
        .model_copy(update={"run_ended": None})
    )
    then = {"dag_version": code.dag_version, "bundle_version": code.commit, "source_hash": code.source_hash}
    # The reading is from after the clear, so it takes a task that has just run for one that would run again.
    seen_before = offer.offered_at < release.at and code.is_still(offer.preview.code)
    now = tuple(line.model_copy(update={"runs_again": False}) for line in preview.lines)
    lines = offer.preview.lines if seen_before else now
    return preview.model_copy(update={**then, "lines": lines, "clearing": clearing, "active": ()})
