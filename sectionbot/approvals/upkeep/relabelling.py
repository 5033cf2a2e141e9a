"""Lists go by `Offer.policy`, so an offer that is past its vote must follow a changed config too."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from sqlalchemy import ColumnElement, select, update

from sectionbot.approvals.context import Context
from sectionbot.approvals.search.visibility import policies_of_dag
from sectionbot.policies.kind_names import KindName
from sectionbot.policies.policy import Policy, Target, deciding_policy
from sectionbot.store.chunks import OFFERS_A_QUERY, chunks
from sectionbot.store.queries.sections import StoredSection, stored_sections
from sectionbot.store.states import OPEN
from sectionbot.store.tables import Offer


class Labels:
    """Finds the names of the deciding policies of many offers, and goes through all policies only once for each Dag."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        @cache
        def of_dag(airflow: str, dag_id: str, action: KindName) -> list[Policy]:
            return list(policies_of_dag(policies, airflow, dag_id, action))

        self._of_dag = of_dag

    def candidates(self, target: Target) -> list[Policy]:
        return self._of_dag(target.airflow, target.dag_id, target.action)

    def rules(self, target: Target) -> list[object]:
        return [(policy.name, policy.selector) for policy in self.candidates(target)]

    def name(self, target: Target) -> str | None:
        policy = deciding_policy(self.candidates(target), target)
        return policy.name if policy else None


async def relabel_decided_offers(context: Context, labels: Labels, stored_by: Labels | None) -> None:
    """`stored_by` gave the offers their present names, if that is known. It spares a look at each subject."""
    async with context.database.query() as session:
        sections = await stored_sections(session)
    for section in sections:
        target = section.target
        if any(policy.subjects for policy in labels.candidates(target)):
            if stored_by is None or stored_by.rules(target) != labels.rules(target):
                await _relabel(context, labels, section)
        elif labels.name(target) != (section.policy or None):
            await _relabel(context, labels, section)


async def _relabel(context: Context, labels: Labels, section: StoredSection) -> None:
    decided: ColumnElement[bool] = Offer.state.not_in(OPEN)
    stale = defaultdict(list)
    async with context.database.read() as session:
        offers = await session.stream(select(Offer.id, Offer.subject).where(*section.offers, decided))
        async for rows in offers.partitions(OFFERS_A_QUERY):
            for offer_id, subject in rows:
                name = labels.name(Target(section.airflow, section.dag_id, section.task_id, subject, section.kind))
                if name != (section.policy or None):
                    stale[name].append(offer_id)
    for name, ids in stale.items():
        for some in chunks(ids, OFFERS_A_QUERY):
            async with context.database.transaction() as session:
                await session.execute(update(Offer).where(Offer.id.in_(some), decided).values(policy=name))
