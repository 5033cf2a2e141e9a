"""Lists the sections that have offers. The time this takes depends on the sections, and not on their offers."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, literal_column, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import aliased

from sectionbot.policies.kind_names import KindName
from sectionbot.policies.policy import Target
from sectionbot.store.queries.offers import found_first
from sectionbot.store.tables import Offer


class StoredSection(NamedTuple):
    """A section comes once for each policy that its offers name. A kind without markers has no `task_id`."""

    dag_id: str
    task_id: str
    airflow: str
    kind: KindName
    policy: str
    """This is empty for the offers without a policy."""

    @property
    def target(self) -> Target:
        return Target(self.airflow, self.dag_id, self.task_id, None, self.kind)

    @property
    def offers(self) -> list[ColumnElement[bool]]:
        return [column == value for column, value in zip(_key(Offer), self, strict=True)]


async def stored_sections(session: AsyncSession) -> list[StoredSection]:
    return [StoredSection._make(row) for row in await session.execute(_SECTIONS)]


def of_latest_runs(offers: ColumnElement[bool]) -> ColumnElement[bool]:
    """Matches the offers of each Dag's newest run that has one of `offers`."""
    sections = select(*_SECTIONS.subquery().c[:3]).distinct().subquery()
    own = Offer.dag_id == sections.c.dag_id, Offer.task_id == sections.c.task_id, Offer.airflow == sections.c.airflow
    last = select(Offer.run_after).where(*own, offers).order_by(Offer.run_after.desc()).limit(1).correlate(sections)
    of_dag = func.max(last.scalar_subquery()).over(partition_by=(sections.c.dag_id, sections.c.airflow))
    newest = found_first(select(sections, of_dag.label("run_after")))
    same = (column == newest.c[column.key] for column in (Offer.dag_id, Offer.task_id, Offer.airflow, Offer.run_after))
    return Offer.id.in_(select(Offer.id).select_from(newest).where(*same).correlate(None))


def _key(offer: Any) -> list[Any]:
    """These are the columns of the index ix_offers_sections."""
    return [offer.dag_id, offer.task_id, offer.airflow, offer.kind, func.coalesce(offer.policy, literal_column("''"))]


def _jumping_through_the_index() -> Select[Any]:
    """SELECT DISTINCT would read every offer. This goes from one offer straight to the next that has a greater key."""
    last, ahead = aliased(Offer), aliased(Offer)
    old, new = _key(last), _key(ahead)
    found = select(select(ahead.id).order_by(*new).limit(1).scalar_subquery().label("id")).cte("found", recursive=True)
    jumps = [
        select(ahead.id)
        .where(*(new[each] == old[each] for each in range(place)), new[place] > old[place])
        .order_by(*new[place:])
        .limit(1)
        .correlate(last)
        .scalar_subquery()
        for place in reversed(range(len(new)))
    ]
    found = found.union_all(select(func.coalesce(*jumps)).select_from(found).join(last, last.id == found.c.id))
    return select(*_key(Offer)).join(found, found.c.id == Offer.id)


_SECTIONS = _jumping_through_the_index()
