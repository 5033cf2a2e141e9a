"""Serves an aiohttp app on a configured address."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from aiohttp import web

from sectionbot.errors import SectionbotError

LAST_ANSWERS_SECONDS = 3


class CannotListen(SectionbotError):
    pass


@asynccontextmanager
async def serve(app: web.Application, key: str, *addresses: str) -> AsyncIterator[str]:
    """Listen on the first of `addresses` that is free, and give its URL. `key` names the setting."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=LAST_ANSWERS_SECONDS)
    await runner.setup()
    try:
        yield await _listen(runner, key, *addresses)
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, key: str, address: str, *others: str) -> str:
    parts = urlsplit(f"//{address}")
    try:
        await web.TCPSite(runner, parts.hostname, parts.port).start()
    except OSError as error:
        if others:
            return await _listen(runner, key, *others)
        raise CannotListen(f"Cannot listen on {address}: {error.strerror}. Set `{key}` to a free address.") from error
    return f"http://{address.rpartition(':')[0]}:{runner.addresses[0][1]}"
