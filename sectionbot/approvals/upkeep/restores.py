"""Making a restored database safe: it knows nothing of what people decided after its backup."""

from sqlalchemy import or_, select, update

from sectionbot.approvals.context import Context, offers_where
from sectionbot.approvals.transaction import begin
from sectionbot.audit.entry import Event
from sectionbot.store.states import LIVE, OPEN, Cause, Job, State
from sectionbot.store.tables import Card, Intent, Offer


async def void_what_was_pending(context: Context) -> int:
    """A vote may since have been withdrawn, or its offer rejected. Returns the number of offers that lost votes."""
    async with begin(context) as tx:
        # Slack may show a later state than the one that is stored.
        shown = select(Offer.card_id).where(Offer.state.in_((*LIVE, State.FAILED)))
        await tx.session.execute(update(Card).where(Card.id.in_(shown)).values(digest=None, due_at=tx.now))
        # A release that was begun checks its votes before it goes on, so it is finished only if its clear landed.
        begun = select(Intent.offer_id).where(Intent.job == Job.RELEASE)
        voted = await offers_where(tx.session, or_(Offer.state.in_(OPEN), Offer.id.in_(begun)), Offer.votes.any())
        for offer in voted:
            voters = tuple(tx.actor(offer, vote.person) for vote in offer.votes)
            if offer.state in OPEN:
                offer.votes.clear()
                await tx.reopen(offer, Cause.RESTORED)
            else:
                for vote in offer.votes:
                    vote.fingerprint = ""
            await tx.record(Event.VOTES_VOIDED, offer, approvers=voters, note=context.words.cause(Cause.RESTORED, None))
        return len(voted)
