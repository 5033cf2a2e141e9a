"""What people do in Slack, through the same calls as the handlers."""

from sectionbot.approvals.decisions import actions, ballots, voting
from sectionbot.approvals.decisions import retry as retries
from sectionbot.approvals.decisions.actions import Action
from sectionbot.policies.refusals import Refusal


async def vote(context, witness, offer, person):
    ballot = await ballots.open_ballot(context, offer.id, person.id)
    if not isinstance(ballot, Refusal):
        return await submit(context, witness, ballot.offer, person)
    return None


async def submit(context, witness, offer, person):
    """A dialog that showed `offer`, however long ago and to whomever."""
    decisions = witness.decisions[offer.manifest_id]
    versions = decisions.votes.setdefault(person.id, [])
    versions.append(offer.preview.dag_version)
    if offer.preview.dag_version != len(witness.dag.versions):
        witness.facts[offer.manifest_id].disturbed = True
    if isinstance(
        await voting.approve(context, person.id, voting.Approval(offer.id, offer.preview.fingerprint)), Refusal
    ):
        versions.pop()
    else:
        decisions.confirmed[person.id] += 1


async def withdraw(context, witness, offer, person):
    witness.facts[offer.manifest_id].disturbed = True
    if not isinstance(await voting.withdraw(context, offer.id, person.id), Refusal):
        witness.decisions[offer.manifest_id].votes.pop(person.id, None)


async def reject(context, witness, offer, person):
    witness.facts[offer.manifest_id].disturbed = True
    if not isinstance(await actions.perform(context, Action.REJECT, offer.id, person.id, "no"), Refusal):
        witness.decisions[offer.manifest_id].rejected = True


async def stop(context, witness, offer, person):
    witness.facts[offer.manifest_id].disturbed = True
    await actions.perform(context, Action.STOP, offer.id, person.id, None)


async def offer_again(context, witness, offer, person):
    await actions.perform(context, Action.AGAIN, offer.id, person.id, "again")


async def retry(context, witness, offer, person):
    if not isinstance(form := await retries.prepare(context, offer.id, person.id), Refusal):
        witness.facts[offer.manifest_id].retries += 1
        await retries.retry(context, person.id, voting.Approval(offer.id, form.ballot.proposal.preview.fingerprint))
