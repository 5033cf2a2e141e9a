"""Offer again has the marker execute again, which locks its section and makes a fresh offer."""

from contextlib import suppress

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import AirflowError
from sectionbot.approvals.attempts.results import done, give_up
from sectionbot.approvals.attempts.work import Work
from sectionbot.approvals.context import Context
from sectionbot.approvals.kinds.interface import Commits
from sectionbot.approvals.kinds.section.refreshing import snapshot_for
from sectionbot.sections import states
from sectionbot.sections.follow_ups import again_clearing
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.queries.offers import RunKey
from sectionbot.store.states import Cause
from sectionbot.store.tables import Offer


async def newer_code(context: Context, offer: Offer) -> Commits | None:
    # Without an answer the dialog still opens, and offers only the run's own code.
    with suppress(AirflowError):
        if offer.preview.bundle_version:
            client = context.airflow(offer.airflow)
            return await commits_of(client, (await context.runs.read(client, RunKey.of(offer))).snapshot)
    return None


async def commits_of(client: AirflowClient, snapshot: RunSnapshot) -> Commits | None:
    if not (snapshot.code.commit and snapshot.newer_commit):
        return None
    new = {task.task_id for task in await client.tasks(snapshot.run.dag_id)} - {i.task_id for i in snapshot.instances}
    return Commits(snapshot.code.commit, snapshot.newer_commit, tuple(sorted(new)))


async def offer_again(work: Work) -> None:
    snapshot = await snapshot_for(work)
    address, newest = work.offer.address, work.intent.on_newest_code
    marker = snapshot.marker(address)
    async with work.step() as tx:
        if marker is None or marker.state == states.REMOVED:
            return await give_up(work, tx, Cause.MARKER_NOT_SUCCESSFUL, states.REMOVED)
        has_executed = address in snapshot.offers and snapshot.manifest(address, work.offer.manifest_id) is None
        if has_executed or (marker.state not in states.FINISHED and not snapshot.ended):
            return await done(work, tx)
        if newest and not snapshot.ended:
            # The whole run would move, and its running tasks would go on with code that nobody approved.
            return await give_up(work, tx, Cause.RUN_NOT_ENDED)
        work.intent.clearing = again_clearing(snapshot, address).model_copy(update={"on_newest_code": newest})
        await work.about_to_clear(tx)
    await work.clear(work.note("Offered again", list(filter(None, [work.intent.person]))))
    async with work.step() as tx:
        return await done(work, tx)
