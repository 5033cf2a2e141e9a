"""The `Kind` of the offers to retry a failed run."""

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.approvals.closing import close
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.interface import Watcher
from sectionbot.approvals.kinds.retry.announcing import FailureWatcher
from sectionbot.approvals.kinds.retry.tracing import trace
from sectionbot.approvals.kinds.run.following import adopt, follow
from sectionbot.approvals.kinds.run.kind import RunKind, Update, read_run
from sectionbot.approvals.kinds.run.reading import read_failed_run
from sectionbot.approvals.lifecycle import Change
from sectionbot.approvals.proposals import revise
from sectionbot.approvals.refusals import Obstacle
from sectionbot.approvals.transaction import Transaction
from sectionbot.sections import states
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.tables import Offer


class RetryKind(RunKind):
    stands_for_a_failure = True
    trace = staticmethod(trace)

    def watcher(self, context: Context, airflow: str, client: AirflowClient, interval: float) -> Watcher:
        return FailureWatcher(self, context, airflow, client, interval)

    async def read_proposal(self, context: Context, client: AirflowClient, offer: Offer) -> Update:
        key = RunKey.of(offer)
        run, instances = await read_run(client, key)

        async def take_over(tx: Transaction, offer: Offer) -> None:
            await adopt(tx, offer)
            await follow(tx, offer, run, instances)

        # A section's release also sets the run going, but it leaves the failed tasks as they are.
        failed = [each for each in offer.preview.failed_tasks if each.id in offer.preview.clearing.ids]
        present = {each.id for each in instances}
        was_cleared = any(each.id not in present for each in failed or offer.preview.clearing.witnesses)
        if run.state == states.SUCCESS or was_cleared:
            return take_over
        failure = await read_failed_run(context, client, key, run, instances)
        preview = await failure.preview()
        if isinstance(preview, Obstacle) and run.state != states.FAILED:
            return take_over

        async def update(tx: Transaction, offer: Offer) -> None:
            if isinstance(preview, Obstacle):
                await close(tx, offer, Change.OUTDATE, preview.cause, preview.detail)
            else:
                await revise(tx, offer, preview, failure.snapshot.source)

        return update
