"""The Bolt app that takes Slack's requests."""

import asyncio
import logging
import secrets

from pydantic import SecretStr
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.listener.async_listener_start_handler import AsyncListenerStartHandler

from sectionbot.bot.loops import finish
from sectionbot.bot.slack.workspace import Workspace
from sectionbot.handlers.interaction import ACK_TRAVELS, Responder
from sectionbot.handlers.registry import register_all

LAST_REQUESTS_SECONDS = 5


def build_app(responder: Responder, workspace: Workspace, signing_secret: SecretStr | None) -> AsyncApp:
    async def authorize() -> AuthorizeResult:
        me = await workspace.identity()
        return AuthorizeResult(
            enterprise_id=me["enterprise_id"], team_id=me["team_id"], bot_id=me["bot_id"], bot_user_id=me["user_id"]
        )

    # Bolt warns that it ignores the token in the environment, and its debug log holds whole payloads.
    quiet = logging.getLogger("slack_bolt")
    quiet.setLevel(logging.ERROR)
    # Socket Mode has no signatures, and an empty secret must never verify one.
    secret = signing_secret.get_secret_value() if signing_secret else secrets.token_hex()
    app = AsyncApp(client=responder.slack, authorize=authorize, signing_secret=secret, logger=quiet)
    register_all(app, responder)
    return app


class RequestsInHand(AsyncListenerStartHandler):
    """Bolt runs each listener as a task that nobody awaits, and SIGTERM must not cut one off."""

    def __init__(self, app: AsyncApp) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        app.listener_runner.listener_start_handler = self

    async def handle(self, request: AsyncBoltRequest, response: BoltResponse | None) -> None:
        if task := asyncio.current_task():
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._tasks:
            await finish(list(self._tasks), 0 if error else LAST_REQUESTS_SECONDS)
            await asyncio.sleep(ACK_TRAVELS)
