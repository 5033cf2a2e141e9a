"""Answers a click on a card of `sectionbot doctor --send-test-card`."""

import re

from slack_bolt.async_app import AsyncAck, AsyncApp

from sectionbot.handlers.interaction import Payload, Responder
from sectionbot.views import ids
from sectionbot.views.blocks import Block
from sectionbot.views.trial_cards import click_arrived_dialog


def register(app: AsyncApp, responder: Responder) -> None:
    async def dialog() -> Block:
        return click_arrived_dialog()

    @app.action(re.compile(f"^{ids.TEST_CARD}:"))
    async def pressed(ack: AsyncAck, body: Payload) -> None:
        await ack()
        await responder.open_dialog(body, dialog())
