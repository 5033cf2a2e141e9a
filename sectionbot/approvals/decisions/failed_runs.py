"""Finding or making the offer for a failed run that somebody names in a command."""

from sectionbot.airflow_client.models import DagRun
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.registry import kind_of
from sectionbot.approvals.kinds.retry.offering import in_hand, offer_retry, offers_of_run, target_of
from sectionbot.approvals.refusals import UnknownDag
from sectionbot.approvals.search.visibility import Viewer
from sectionbot.policies.kind_names import KindName
from sectionbot.policies.policy import deciding_policy
from sectionbot.policies.refusals import Refusal
from sectionbot.policies.rules import may_decide
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.tables import Offer


async def offer_for(context: Context, viewer: Viewer, airflow: str, run: DagRun) -> Offer | Refusal:
    """A run that was triggered in Slack has its Retry on that card, for those who may use it."""
    known = in_hand(await offers_of_run(context, RunKey(airflow, run.dag_id, run.dag_run_id)))
    for offer in in_hand([await kind_of(each).refresh(context, each, before_start=False) for each in known]):
        if viewer.may_release_in(airflow, run.dag_id, offer.kind):
            return offer
    if not viewer.may_release_in(airflow, run.dag_id, KindName.RETRY):
        return (
            may_decide(deciding_policy(viewer.policies, target_of(airflow, run.dag_id)), viewer.person) or UnknownDag()
        )
    return await offer_retry(context, context.airflow(airflow), airflow, run, quiet=True)
