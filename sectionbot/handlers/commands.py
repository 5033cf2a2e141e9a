"""Handles `/section`, the buttons that stand for it, and the picker's search."""

import re

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp

from sectionbot.approvals.search.visibility import viewer_of
from sectionbot.approvals.upkeep.receipts import is_first_delivery
from sectionbot.errors import SectionbotError
from sectionbot.handlers import delegations, freezes, runs, triggering
from sectionbot.handlers.command_text import BadCommand, parse
from sectionbot.handlers.interaction import Payload, Responder
from sectionbot.handlers.searching import Search
from sectionbot.handlers.why import why
from sectionbot.policies.refusals import Refusal
from sectionbot.views import ids
from sectionbot.views.blocks import Block
from sectionbot.views.commands import Verb, help_dialog, help_message
from sectionbot.views.dialogs import repeated_dialog
from sectionbot.views.refusals import fault_text

log = structlog.get_logger()


async def answer(responder: Responder, user_id: str, request: ids.Request, delivery_id: str) -> Block | Refusal:
    context, command = responder.context, parse(request.text)
    if command.verb is Verb.HELP:
        return help_dialog()
    if command.verb in delegations.VERBS:
        return await delegations.answer(context, user_id, command, request.picked, delivery_id)
    viewer = await viewer_of(context, user_id)
    if command.verb is Verb.WHY:
        return await why(responder, viewer, command.words)
    if command.verb is Verb.TRIGGER:
        return await triggering.open_form(responder, viewer, command)
    if command.verb not in (Verb.FREEZE, Verb.UNFREEZE):
        return await runs.answer(Search(responder, viewer, command, request))
    if not await is_first_delivery(context, delivery_id):
        return repeated_dialog()
    if command.verb is Verb.FREEZE:
        return await freezes.freeze(context, viewer, command.rest)
    return await freezes.unfreeze(context, viewer, command.rest, request.picked)


def register(app: AsyncApp, responder: Responder) -> None:
    async def serve(body: Payload, request: ids.Request) -> None:
        await responder.open_dialog(body, answer(responder, body["user"]["id"], request, body["trigger_id"]))

    @app.command("/section")
    async def typed(ack: AsyncAck, command: Payload) -> None:
        text = command.get("text") or ""
        try:
            wants_help = parse(text).verb is Verb.HELP
        except BadCommand as error:
            await ack(text=fault_text(error))
            return
        if wants_help:
            # Help goes to the channel, where the person can read it while typing the next command.
            message = help_message()
            await ack(text=message.text, blocks=message.blocks)
            return
        await ack()
        await serve({**command, "user": {"id": command["user_id"]}}, ids.Request(text=text))

    @app.action(re.compile(f"^{ids.COMMAND}:"))
    async def pressed(ack: AsyncAck, body: Payload, action: Payload) -> None:
        await ack()
        await serve(body, ids.Request.model_validate_json(action["value"]))

    @app.action(ids.PICK)
    async def picked(ack: AsyncAck, body: Payload, action: Payload) -> None:
        await ack()
        await serve(body, _request_of(body).but(picked=action["selected_option"]["value"], page=0))

    @app.options(ids.PICK)
    async def searched(ack: AsyncAck, body: Payload) -> None:
        request = _request_of(body)
        try:
            viewer = await viewer_of(responder.context, body["user"]["id"])
            options = await Search(responder, viewer, parse(request.text), request).options(body.get("value") or "")
        except SectionbotError as error:
            log.warning("Could not search the offers", error=str(error))
            options = []
        await ack({"options": options})


def _request_of(body: Payload) -> ids.Request:
    return ids.Request.model_validate_json(body["view"]["private_metadata"])
