"""Finds the offer of a failed run, or the reason why it has no card."""

from sectionbot.approvals.inquiry import Finding, Inquiry, Reason
from sectionbot.approvals.kinds.retry.offering import offers_of_run, target_of, was_told
from sectionbot.approvals.kinds.run.reading import read_failed_run
from sectionbot.approvals.refusals import Obstacle
from sectionbot.policies.policy import deciding_policy
from sectionbot.sections import states
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.tables import Offer


async def trace(inquiry: Inquiry) -> list[Finding | Offer]:
    """A failure that no policy may retry stays Airflow's own affair."""
    run, target = inquiry.run, target_of(inquiry.airflow, inquiry.run.dag_id)
    context, key = inquiry.context, RunKey(inquiry.airflow, run.dag_id, run.dag_run_id)
    policy, offers = deciding_policy(context.config().policy, target), await offers_of_run(context, key)
    if run.state != states.FAILED or policy is None or was_told(offers, run):
        return list(inquiry.offers)
    failure = await read_failed_run(context, inquiry.client, key, run, inquiry.instances, advice=False)
    if isinstance(obstacle := await failure.preview(checked=False), Obstacle):
        cause = context.words.cause(obstacle.cause, obstacle.detail)
        return [Finding(Reason.NOTHING_TO_RETRY, target, facts={"cause": cause})]
    return [Finding(Reason.NOT_READ_YET if policy.announce_failures else Reason.FAILURES_UNANNOUNCED, target)]
