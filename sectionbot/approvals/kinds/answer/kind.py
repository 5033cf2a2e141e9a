"""The `Kind` of answers."""

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.approvals.attempts.work import Work
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.answer import answering
from sectionbot.approvals.kinds.answer.facts import Question, Rejection, note
from sectionbot.approvals.kinds.answer.offering_again import offer_again, plan_again
from sectionbot.approvals.kinds.answer.refreshing import refresh
from sectionbot.approvals.kinds.answer.tracing import trace
from sectionbot.approvals.kinds.answer.watching import RequestWatcher
from sectionbot.approvals.kinds.interface import Kind, Watcher
from sectionbot.approvals.transaction import Transaction
from sectionbot.store.states import Job, State
from sectionbot.store.tables import Offer

_FOLLOW_UPS = {Job.REJECT: answering.send_rejection, Job.AGAIN: offer_again}


class AnswerKind(Kind):
    check_landing = staticmethod(answering.check_landing)
    resumed = staticmethod(answering.answered)
    plan_again = staticmethod(plan_again)
    trace = staticmethod(trace)

    def watcher(self, context: Context, airflow: str, client: AirflowClient, interval: float) -> Watcher:
        return RequestWatcher(context, airflow, client, interval)

    async def refresh(self, context: Context, offer: Offer, *, before_start: bool) -> Offer:
        return await refresh(context, context.airflow(offer.airflow), offer)

    async def start(self, work: Work, *, protect_running: bool) -> None:
        await answering.start(work)

    def allows(self, offer: Offer, job: Job) -> bool:
        question = Question.of(offer)
        may_still_wait = offer.state in (State.EXPIRED, State.SUPERSEDED) or question.rejection is Rejection.REFUSED
        allowed = {Job.REJECT: question.is_approval, Job.AGAIN: may_still_wait}
        return offer.takes_votes and allowed.get(job, False)

    async def rejected(self, tx: Transaction, offer: Offer) -> None:
        note(offer, rejection=Rejection.PENDING)
        tx.intend(offer, Job.REJECT, offer.decided_by, offer.reason)

    async def follow_up(self, work: Work) -> None:
        await _FOLLOW_UPS[work.intent.job](work)
