"""Finds the offers that wait for one person's approval."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, false, func, or_, select, true

from sectionbot.approvals.context import Context
from sectionbot.approvals.judging.status import statuses_of
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.policies.authors import link_authors
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Policy
from sectionbot.policies.rules import check_self_approval
from sectionbot.store.queries.offers import has_pending_vote, offers_where
from sectionbot.store.queries.one_of import one_of
from sectionbot.store.states import State
from sectionbot.store.tables import Offer, Vote

Condition = ColumnElement[bool]
WAITING = Offer.state == State.WAITING


async def awaiting(context: Context, viewer: Viewer) -> Condition:
    """Matches the offers that this person can approve now and has not approved yet."""
    first_votes: dict[Person, list[Policy]] = defaultdict(list)
    for policy in viewer.deciding:
        for person in viewer.capacities(policy):
            if not policy.in_order or person.approver.named_by(policy.steps[0].principals):
                first_votes[person].append(policy)
    may_begin = [_under(each) & await _not_their_change(context, person, each) for person, each in first_votes.items()]
    # With steps or delegates, it depends on the votes so far. So the gate is asked about the offers that have some.
    intricate = [policy for policy in viewer.deciding if policy.in_order or policy.delegates]
    begun = _under(intricate) & has_pending_vote()
    simple = or_(false(), *may_begin) & ~has_pending_vote(Vote.person_id == viewer.person.id)
    waiting = WAITING & Offer.takes_votes
    if not intricate:
        return waiting & simple
    async with context.database.read() as session:
        statuses = await statuses_of(context, session, await offers_where(session, WAITING, begun), viewer.person)
    return waiting & ((simple & ~begun) | Offer.id.in_([each.offer.id for each in statuses if each.awaits_viewer]))


def _under(policies: Sequence[Policy]) -> Condition:
    return one_of(Offer.policy, (policy.name for policy in policies))


async def _not_their_change(context: Context, person: Person, policies: Sequence[Policy]) -> Condition:
    if not (strict := [policy for policy in policies if not policy.self_approval]):
        return true()
    query = select(Offer.triggered_by, Offer.requested_by).where(_under(strict), WAITING).distinct()
    async with context.database.read() as session:
        rows = (await session.execute(query)).all()
    triggerers, requests = {row[0] for row in rows}, {row[1] for row in rows}

    def barred(triggered_by: str | None, requested_by: Sequence[str]) -> bool:
        authors = link_authors(triggered_by, requested_by, context.config().airflow_users)
        return check_self_approval(strict[0], person, authors) is not None

    triggered = func.coalesce(Offer.triggered_by, "").in_([each for each in triggerers if barred(each, ())])
    return ~(_under(strict) & (triggered | Offer.requested_by.in_([each for each in requests if barred(None, each)])))
