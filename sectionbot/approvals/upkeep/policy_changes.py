"""What a changed policy does to offers."""

from sqlalchemy import null, select, update

from sectionbot.approvals.context import Context
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.audit.entry import Entry, Event
from sectionbot.policies.freeze_scope import FreezeScope
from sectionbot.policies.policy import Target, deciding_policy
from sectionbot.policies.timing import expires_at
from sectionbot.store.audit_table import AuditRow
from sectionbot.store.chunks import OFFERS_A_QUERY, OFFERS_A_TRANSACTION, chunks
from sectionbot.store.queries.freezes import active_freezes
from sectionbot.store.queries.offers import of_target, offers_where
from sectionbot.store.states import OPEN
from sectionbot.store.tables import Offer


async def adopt_policies(context: Context) -> None:
    """If the policies differ from those last recorded, this applies them to the open offers and records them."""
    text = context.config().policy_text
    newest = (
        select(AuditRow.body).where(AuditRow.event == Event.POLICY_CHANGE).order_by(AuditRow.number.desc()).limit(1)
    )
    async with context.database.read() as session:
        recorded = await session.scalar(newest)
        if recorded and Entry.model_validate_json(recorded).policy_text == text:
            return
        open_ids = list(await session.scalars(select(Offer.id).where(Offer.state.in_(OPEN))))
    for ids in chunks(open_ids, OFFERS_A_TRANSACTION):
        async with begin(context) as tx:
            for offer in await offers_where(tx.session, Offer.id.in_(ids)):
                await _apply_policy(tx, offer)
    # This comes last, so that a crash on the way leaves the work to be done again.
    async with begin(context) as tx:
        await tx.wake()
        await tx.append(Entry(event=Event.POLICY_CHANGE, at=tx.now, policy_text=text))


async def relabel_decided_offers(context: Context) -> None:
    """Lists go by `Offer.policy`, so an offer that is past its vote must follow a changed config too."""
    policies = context.config().policy
    by_subject = any(policy.subjects for policy in policies)
    decided = Offer.state.not_in(OPEN)
    columns = Offer.airflow, Offer.dag_id, Offer.task_id, Offer.subject if by_subject else null(), Offer.kind
    stale = []
    async with context.database.read() as session:
        sections = await session.stream(select(Offer.policy, *columns).where(decided).distinct())
        async for rows in sections.partitions(OFFERS_A_QUERY):
            for stored, airflow, dag_id, task_id, subject, kind in rows:
                policy = deciding_policy(policies, target := Target(airflow, dag_id, task_id, subject, kind))
                if (name := policy.name if policy else None) != stored:
                    stale.append((target, name))
    for target, name in stale:
        same = of_target(target, by_subject=by_subject)
        async with context.database.transaction() as session:
            await session.execute(update(Offer).where(decided, *same).values(policy=name))


async def pin_older_freezes(context: Context) -> None:
    """Gives each freeze from schema 0001 the scope of the policy that it names."""
    policies = context.config().policy
    async with begin(context) as tx:
        for freeze in await active_freezes(tx.session, tx.now):
            if freeze.scope is None and (owners := freeze.owners(policies)):
                freeze.scope = FreezeScope.of(owners[0], policies, freeze.dags)


async def _apply_policy(tx: Transaction, offer: Offer) -> None:
    policy = tx.context.policy_of(offer)
    offer.policy = policy.name if policy else None
    offer.expires_at = expires_at(policy, offer.proposal.created_at) if policy else None
    if offer.announced_at:
        await announce(tx, offer)
    # Drawing the card again also moves it, if the policy names another channel.
    await tx.touch(offer, urgent=False)
