"""The two halves of every exchange: a click opens a dialog, and its submission is answered in it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import structlog
from slack_bolt.async_app import AsyncAck
from slack_sdk.web.async_client import AsyncWebClient

from sectionbot.approvals.context import Context
from sectionbot.approvals.directory import SlackError
from sectionbot.approvals.upkeep.receipts import is_first_delivery
from sectionbot.errors import SectionbotError
from sectionbot.policies import refusals
from sectionbot.policies.refusals import Refusal
from sectionbot.views import ids
from sectionbot.views.blocks import Block
from sectionbot.views.commands import mistakes_text
from sectionbot.views.dialogs import done_dialog, message_dialog, repeated_dialog, unopened_text, waiting_dialog
from sectionbot.views.offer import AirflowLinks
from sectionbot.views.refusals import fault_text, refusal_text, word_any_refusal

Payload = dict[str, Any]


@dataclass(frozen=True)
class Mistakes:
    """What is wrong with a submitted dialog, in plain text by the name of the input."""

    texts: dict[str, str]


Result = Block | Refusal | Mistakes | None
"""A dialog to show, a refusal to show, mistakes to mark, or None to close the dialog."""

ACK_WITHIN = 1.5
OPEN_AT_ONCE_WITHIN = 0.25
# Bolt sends an ack a moment after `ack` returns, and it would overwrite an update that came first.
ACK_TRAVELS = 0.3
# Bolt looks for an ack this often. In a rush of clicks, work that began sooner would hold up all their acks.
ACK_LEAVES = 0.01
_INPUTS: dict[type[Refusal], str] = {
    refusals.ReasonRequired: ids.REASON,
    refusals.ReasonMismatch: ids.REASON,
    refusals.ReasonTooLong: ids.REASON,
    refusals.ConfirmationMismatch: ids.CONFIRMATION,
}
log = structlog.get_logger()


@dataclass(frozen=True)
class Submission:
    user_id: str
    view: Payload

    @classmethod
    def of(cls, body: Payload) -> "Submission":
        return cls(body["user"]["id"], body["view"])

    @property
    def key(self) -> ids.DialogKey:
        return ids.DialogKey.model_validate_json(self.view["private_metadata"])

    def text(self, name: str) -> str | None:
        return self._input(name).get("value")

    def chosen(self, name: str) -> list[str]:
        return [option["value"] for option in self._input(name).get("selected_options") or ()]

    def has(self, name: str) -> bool:
        return any(block.get("block_id") == name for block in self.view["blocks"])

    def _input(self, name: str) -> Payload:
        return dict(self.view["state"]["values"].get(name, {}).get(name, {}))


@dataclass(frozen=True)
class Responder:
    """Where people are served."""

    context: Context
    slack: AsyncWebClient
    links: AirflowLinks
    after_serving: list[Callable[[str], Awaitable[None]]] = field(default_factory=list)
    """Called with the id of a person who may have just changed something."""

    async def open_dialog(self, body: Payload, work: Coroutine[Any, Any, Block | Refusal]) -> None:
        """Show what `work` returns, after a waiting dialog if it is slow: a trigger lasts only 3 s."""
        await asyncio.sleep(ACK_LEAVES)
        task = asyncio.create_task(_guarded(work))
        await asyncio.wait([task], timeout=OPEN_AT_ONCE_WITHIN)
        ready = task.done()
        first = _dialog(task.result()) if ready else waiting_dialog()
        try:
            if (body.get("view") or {}).get("type") == "modal":
                view_id = body["view"]["id"]
                await self.slack.views_update(view_id=view_id, view=first)
            else:
                view_id = (await self.slack.views_open(trigger_id=body["trigger_id"], view=first))["view"]["id"]
        except SlackError as error:
            log.warning("Could not open a dialog", error=str(error))
            await task
            if error.code not in ("exchanged_trigger_id", "trigger_exchanged"):
                await self._whisper(body, unopened_text(error.code))
            return
        if not ready:
            await self._update(view_id, _dialog(await task))
        if (body.get("view") or {}).get("type") == "home":
            await self._served(body)

    async def redraw_dialog(self, body: Payload, work: Awaitable[Block | Refusal]) -> None:
        """Without a waiting dialog between, so that what the person has typed stays."""
        await self._update(body["view"]["id"], _dialog(await _guarded(work)))

    async def answer(self, ack: AsyncAck, body: Payload, work: Callable[[Submission], Awaitable[Result]]) -> None:
        """Act on a submitted dialog once, and close it only when that is stored."""
        submission = Submission.of(body)

        async def once() -> Result:
            if await is_first_delivery(self.context, body["trigger_id"]):
                return await work(submission)
            return repeated_dialog()

        task = asyncio.create_task(_guarded(once()))
        await asyncio.wait([task], timeout=ACK_WITHIN)
        if not task.done():
            await ack(response_action="update", view=waiting_dialog())
            result, _ = await asyncio.gather(task, asyncio.sleep(ACK_TRAVELS))
            await self._update(submission.view["id"], _dialog(result))
        elif (result := task.result()) is None:
            await ack()
        elif isinstance(result, Mistakes):
            await ack(response_action="errors", errors=result.texts)
        elif isinstance(result, Refusal) and (name := _INPUTS.get(type(result))) and submission.has(name):
            await ack(response_action="errors", errors={name: word_any_refusal(result)})
        else:
            await ack(response_action="update", view=_dialog(result))
        await self._served(body)

    async def _served(self, body: Payload) -> None:
        for listener in self.after_serving:
            await listener(body["user"]["id"])

    async def _update(self, view_id: str, view: Block) -> None:
        # The person may have closed it.
        with suppress(SlackError):
            await self.slack.views_update(view_id=view_id, view=view)

    async def _whisper(self, body: Payload, text: str) -> None:
        if channel := (body.get("channel") or {}).get("id"):
            with suppress(SlackError):
                await self.slack.chat_postEphemeral(channel=channel, user=body["user"]["id"], text=text)


def clicked(body: Payload) -> tuple[str, str]:
    """The button's value, and who clicked it."""
    return body["actions"][0]["value"], body["user"]["id"]


async def _guarded(work: Awaitable[Result]) -> Result:
    try:
        return await work
    except Exception as error:
        log.error("A request failed", error=str(error), exc_info=not isinstance(error, SectionbotError))
        return message_dialog(fault_text(error))


def _dialog(result: Result) -> Block:
    if isinstance(result, Refusal):
        return message_dialog(refusal_text(result))
    if isinstance(result, Mistakes):
        return message_dialog(mistakes_text(result.texts.values()))
    return result or done_dialog()
