"""Reject, Stop, Offer again, Review override and Retry."""

from slack_bolt.async_app import AsyncAck, AsyncApp

from sectionbot.approvals.decisions import actions
from sectionbot.approvals.decisions import retry as retries
from sectionbot.approvals.decisions.actions import Action
from sectionbot.handlers.interaction import Payload, Responder, Result, Submission, clicked
from sectionbot.policies.refusals import Refusal
from sectionbot.views import ids
from sectionbot.views.blocks import Block
from sectionbot.views.dialogs import action_dialog, retry_dialog


async def action_form(responder: Responder, action: Action, offer_id: str, user_id: str) -> Block | Refusal:
    access = await actions.prepare(responder.context, action, offer_id, user_id)
    return access if isinstance(access, Refusal) else action_dialog(action, access, responder.links)


async def retry_form(responder: Responder, offer_id: str, user_id: str) -> Block | Refusal:
    plan = await retries.plan_retry(responder.context, offer_id, user_id)
    return plan if isinstance(plan, Refusal) else retry_dialog(plan, responder.links)


def register(app: AsyncApp, responder: Responder) -> None:
    for action in Action:
        _register_action(app, responder, action)

    @app.action(ids.RETRY)
    async def open_retry(ack: AsyncAck, body: Payload) -> None:
        await ack()
        await responder.open_dialog(body, retry_form(responder, *clicked(body)))

    @app.view(ids.RETRY)
    async def submit_retry(ack: AsyncAck, body: Payload) -> None:
        await responder.answer(ack, body, retry)

    async def retry(submission: Submission) -> Result:
        key, chosen, note = submission.key, submission.chosen(ids.INSTANCES), submission.text(ids.REASON)
        result = await retries.retry(
            responder.context, key.offer_id, submission.user_id, key.fingerprint, chosen or None, note
        )
        return result if isinstance(result, Refusal) else None


def _register_action(app: AsyncApp, responder: Responder, action: Action) -> None:
    @app.action(action.value)
    async def open_form(ack: AsyncAck, body: Payload) -> None:
        await ack()
        await responder.open_dialog(body, action_form(responder, action, *clicked(body)))

    @app.view(action.value)
    async def submit(ack: AsyncAck, body: Payload) -> None:
        await responder.answer(ack, body, perform)

    async def perform(submission: Submission) -> Result:
        reason = submission.text(ids.REASON)
        result = await actions.perform(responder.context, action, submission.key.offer_id, submission.user_id, reason)
        return result if isinstance(result, Refusal) else None
