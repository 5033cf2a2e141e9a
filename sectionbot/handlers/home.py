"""Publishes the Home tab."""

import asyncio
from datetime import UTC, datetime

import structlog
from cachetools import TTLCache
from slack_bolt.async_app import AsyncAck, AsyncApp

from sectionbot.approvals.decisions.freezes import current_freezes
from sectionbot.approvals.directory import SlackError
from sectionbot.approvals.search.listing import overview
from sectionbot.approvals.search.visibility import viewer_of
from sectionbot.errors import SectionbotError
from sectionbot.handlers.interaction import Payload, Responder
from sectionbot.views import ids
from sectionbot.views.blocks import Block, shorten
from sectionbot.views.home import LONGEST_FILTER, home_fault_view, home_view
from sectionbot.views.refusals import fault_text

MOST_VISITORS = 5000
VISIT_SECONDS = 900
log = structlog.get_logger()


async def home(responder: Responder, user_id: str, search: str) -> Block:
    context = responder.context
    try:
        viewer = await viewer_of(context, user_id)
        found, freezes = await asyncio.gather(overview(context, viewer, search), current_freezes(context, viewer))
    except SectionbotError as error:
        return home_fault_view(fault_text(error), search)
    return home_view(found, freezes, search, responder.links, datetime.now(UTC))


def register(app: AsyncApp, responder: Responder) -> None:
    # Slack allows 100 publishes a minute, so Home is drawn only for those who are looking at it.
    filters: TTLCache[str, str] = TTLCache(MOST_VISITORS, VISIT_SECONDS)

    async def publish(user_id: str, typed: str) -> None:
        filters[user_id] = search = shorten(typed, LONGEST_FILTER)
        view = await home(responder, user_id, search)
        try:
            if filters.get(user_id) == search:
                await responder.slack.views_publish(user_id=user_id, view=view)
        except SlackError as error:
            log.warning("Could not draw the Home tab", error=str(error))

    async def redraw(user_id: str) -> None:
        if (search := filters.get(user_id)) is not None:
            await publish(user_id, search)

    responder.after_serving.append(redraw)

    @app.event("app_home_opened")
    async def opened(event: Payload) -> None:
        if event.get("tab") == "home":
            await publish(event["user"], (event.get("view") or {}).get("private_metadata", ""))

    @app.action(ids.HOME_REFRESH)
    async def refresh(ack: AsyncAck, body: Payload) -> None:
        await ack()
        await publish(body["user"]["id"], body["view"]["private_metadata"])

    @app.action(ids.HOME_FILTER)
    async def narrow(ack: AsyncAck, body: Payload, action: Payload) -> None:
        await ack()
        await publish(body["user"]["id"], action.get("value") or "")
