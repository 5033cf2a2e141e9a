"""Carries what people do to the app, over Socket Mode or signed HTTP requests, and waits for the acknowledgement."""

import asyncio
import contextlib
import itertools
import json
import time
import uuid
from typing import Literal
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from sectionbot.demo.slack.errors import NoAnswer
from sectionbot.demo.slack.faults import Faults
from sectionbot.demo.slack.surfaces import Json
from sectionbot.demo.slack.workspace import APP_ID, Workspace

ACK_SECONDS = 3
MAX_CONNECTIONS = 10
SIGNING_SECRET = "stand-in-signing-secret"

EnvelopeType = Literal["interactive", "slash_commands", "events_api"]


class Delivery:
    def __init__(self, workspace: Workspace, faults: Faults) -> None:
        self.sockets: list[web.WebSocketResponse] = []
        self.request_url: str | None = None
        self.signing_secret = SIGNING_SECRET
        self._workspace = workspace
        self._faults = faults
        self._turn = itertools.count()
        self._awaited: dict[str, asyncio.Future[Json]] = {}

    async def serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        if len(self.sockets) >= MAX_CONNECTIONS:
            raise web.HTTPTooManyRequests
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        hello = {"num_connections": len(self.sockets) + 1, "connection_info": {"app_id": APP_ID}, "debug_info": {}}
        await socket.send_json({"type": "hello", **hello})
        self.sockets.append(socket)
        try:
            async for frame in socket:
                ack = frame.json() if frame.type is aiohttp.WSMsgType.TEXT else {}
                awaited = self._awaited.get(ack.get("envelope_id", ""))
                if awaited and not awaited.done():
                    awaited.set_result(ack.get("payload") or {})
        finally:
            self.sockets.remove(socket)
        return socket

    async def drop_sockets(self, reason: str | None = None) -> None:
        for socket in list(self.sockets):
            if reason:
                await socket.send_json({"type": "disconnect", "reason": reason, "debug_info": {}})
            await socket.close()

    async def deliver(self, kind: EnvelopeType, payload: Json, what: str) -> Json:
        """Returns what the app put in its acknowledgement."""
        if not (self.sockets or self.request_url):
            raise NoAnswer(f"{what} did not reach the app")
        copies = 2 if self._faults.take("deliver twice") else 1
        try:
            async with asyncio.timeout(ACK_SECONDS):
                acks = await asyncio.gather(*(self._send(kind, payload, attempt) for attempt in range(copies)))
        except TimeoutError:
            self._workspace.violations.append(f"{what} was not acknowledged within {ACK_SECONDS} seconds")
            raise NoAnswer(self._workspace.violations[-1]) from None
        except (aiohttp.ClientError, ConnectionError) as error:
            raise NoAnswer(f"{what} did not reach the app: {error}") from error
        return acks[0]

    async def _send(self, kind: EnvelopeType, payload: Json, attempt: int) -> Json:
        if self.request_url:
            return await _post(self.request_url, self.signing_secret, kind, payload)
        if not self.sockets:
            raise ConnectionResetError("the socket has closed")
        envelope_id = str(uuid.uuid4())
        envelope = {
            "type": kind,
            "envelope_id": envelope_id,
            "payload": payload,
            "accepts_response_payload": kind != "events_api",
            **(
                {"retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""} if kind == "events_api" else {}
            ),
        }
        self._awaited[envelope_id] = asyncio.get_running_loop().create_future()
        try:
            await self.sockets[next(self._turn) % len(self.sockets)].send_json(envelope)
            return await self._awaited[envelope_id]
        finally:
            del self._awaited[envelope_id]


async def _post(url: str, secret: str, kind: EnvelopeType, payload: Json) -> Json:
    if kind == "events_api":
        body, content_type = json.dumps(payload), "application/json"
    else:
        fields = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
        body, content_type = urlencode(fields), "application/x-www-form-urlencoded"
    timestamp = str(int(time.time()))
    headers = {
        "Content-Type": content_type,
        "X-Slack-Request-Timestamp": timestamp,
        "X-Slack-Signature": SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body) or "",
    }
    async with aiohttp.request("POST", url, data=body, headers=headers, raise_for_status=True) as response:
        text = await response.text()
    with contextlib.suppress(json.JSONDecodeError):
        return dict(json.loads(text))
    return {"text": text} if text else {}
