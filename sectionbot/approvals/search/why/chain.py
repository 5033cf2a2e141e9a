"""Follows the chain for one Dag and run. It only reads, from Airflow and from the database."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from sectionbot.airflow_client.client import is_addressable
from sectionbot.airflow_client.errors import AirflowError
from sectionbot.airflow_client.models import Dag, DagRun
from sectionbot.approvals.inquiry import Diagnosis, Finding, Inquiry, Reason
from sectionbot.approvals.kinds.registry import KINDS
from sectionbot.approvals.search.naming import linked_page
from sectionbot.approvals.search.why.asker import Asker
from sectionbot.approvals.search.why.dags import DagLookup
from sectionbot.approvals.search.why.delivery import follow_offer, lack_of_policy, why_not_read
from sectionbot.policies.policy import Target
from sectionbot.store.queries.offers import RunKey, offers_where
from sectionbot.store.tables import Offer

_NOT_THERE = (Reason.NO_DAG, Reason.NOT_VISIBLE)
_NEED_A_POLICY_NEXT = (Reason.MARKER_WAITS, Reason.NOT_READ_YET, Reason.NOT_ANNOUNCED)


async def diagnose(asker: Asker, dag: str, run: str | None, airflows: Sequence[str] = ()) -> list[Diagnosis]:
    """Gives one diagnosis for each Airflow that has the Dag. Either word may be a link to a page of Airflow."""
    if page := linked_page(asker.context, run or "") or linked_page(asker.context, dag):
        airflows, dag, run = [page.airflow], page.dag_id, page.run_id or (None if "://" in (run or "") else run)
    found = await asyncio.gather(*(_diagnose(asker, name, dag, run) for name in airflows or asker.context.airflows))
    there = [each for each in found if each.findings[0].reason not in _NOT_THERE or each.run]
    return there or [min(found, key=lambda each: (not each.findings[0].facts.get("like"), not each.airflow))]


async def _diagnose(asker: Asker, airflow: str, dag_id: str, typed_run: str | None) -> Diagnosis:
    lookup, run = DagLookup(asker, airflow, asker.context.airflow(airflow)), None
    try:
        if isinstance(dag := await lookup.dag(dag_id) if _may_look(asker) else Finding(Reason.NOT_VISIBLE), Finding):
            findings = [dag]
        elif isinstance(found := await lookup.run(dag, typed_run), Finding):
            dag_id, findings = dag.dag_id, [found]
        else:
            dag_id, run = dag.dag_id, found
            findings = await _follow_run(lookup, dag, run)
    except AirflowError as error:
        reason = Reason.AIRFLOW_FAILS if asker.sees_dag(airflow, dag_id) else Reason.NOT_VISIBLE
        findings = [Finding(reason, for_host=str(error))]
    if findings and findings[0].reason is not Reason.NOT_VISIBLE:
        return Diagnosis(dag_id, findings, airflow, run)
    told = await _told_to_operators(asker, airflow, dag_id)
    return Diagnosis(dag_id, told or findings or [Finding(Reason.NOT_VISIBLE)])


def _may_look(asker: Asker) -> bool:
    """People without rights cause no load on Airflow."""
    return asker.viewer is None or bool(asker.viewer.visible)


async def _told_to_operators(asker: Asker, airflow: str, dag_id: str) -> list[Finding]:
    """Repeats what the operators' channel has been told of a Dag that no visible policy covers."""
    context = asker.context
    if not asker.hears_of_no_policy or asker.sees_dag(airflow, dag_id):
        return []
    if context.broken_file_of(dag_id):
        targets = [Target(airflow, dag_id, "")]
    else:
        own = Offer.airflow == airflow, Offer.dag_id == dag_id, Offer.policy.is_(None), Offer.announced_at.is_not(None)
        async with context.database.read() as session:
            targets = [offer.target for offer in await offers_where(session, *own, limit=1)]
    return list(filter(None, (lack_of_policy(context, Finding(Reason.NO_POLICY, each)) for each in targets)))


async def _follow_run(lookup: DagLookup, dag: Dag, run: DagRun) -> list[Finding]:
    context, asker = lookup.asker.context, lookup.asker
    if not is_addressable(dag.dag_id, run.dag_run_id):
        return [Finding(Reason.UNADDRESSABLE)]
    key = RunKey(lookup.airflow, dag.dag_id, run.dag_run_id)
    instances = await lookup.client.task_instances(key.dag_id, key.run_id)
    async with context.database.read() as session:
        offers = await offers_where(session, *key.offers, ~Offer.has_successor)
    inquiry = Inquiry(context, lookup.airflow, lookup.client, dag, run, instances, offers)
    traced = [
        each
        for name, kind in KINDS.items()
        for each in await kind.trace(replace(inquiry, offers=[offer for offer in offers if offer.kind is name]))
    ]
    if not traced:
        return [await lookup.lack_of_marker(dag)]
    waits = any(isinstance(each, Finding) and each.reason is Reason.MARKER_WAITS for each in traced)
    standstill = await lookup.standstill(dag) if waits else None
    findings = [await _follow(inquiry, each, standstill) for each in traced]
    return [await _discreet(asker, each) for each in findings if asker.sees(each)]


async def _follow(inquiry: Inquiry, traced: Finding | Offer, standstill: Finding | None) -> Finding:
    if isinstance(traced, Offer):
        return await follow_offer(inquiry.context, traced)
    if traced.reason is Reason.MARKER_WAITS and standstill:
        return replace(traced, reason=standstill.reason, for_host=standstill.for_host)
    if traced.reason in _NEED_A_POLICY_NEXT and (lack := lack_of_policy(inquiry.context, traced)):
        return lack
    if traced.reason is Reason.MARKER_WAITS and inquiry.run.state == "queued":
        return replace(traced, reason=Reason.RUN_QUEUED)
    return await why_not_read(inquiry, traced) if traced.reason is Reason.NOT_READ_YET else traced


async def _discreet(asker: Asker, finding: Finding) -> Finding:
    """An approver need not be in the policy's channel, and the name of a private one is not theirs to know."""
    if (channel := finding.facts.get("channel")) and not await asker.reads(channel):
        return replace(finding, facts={**finding.facts, "channel": "its policy's channel", "url": ""})
    return finding
