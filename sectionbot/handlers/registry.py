"""Registers all the listeners."""

from slack_bolt.async_app import AsyncApp

from sectionbot.handlers import actions, approving, batches, commands, home, tables, trial_cards, triggering
from sectionbot.handlers.interaction import Responder


def register_all(app: AsyncApp, responder: Responder) -> None:
    for handlers in (approving, actions, batches, commands, home, tables, trial_cards, triggering):
        handlers.register(app, responder)
