import asyncio
import re
from dataclasses import dataclass

from aiohttp import web


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # decoded, without /api/v2
    query: dict
    body: dict | None

    @property
    def is_write(self):
        return self.method != "GET" and self.path != "/auth/token" and not (self.body or {}).get("dry_run")

    def matches(self, on):
        """`on` is a regular expression for "METHOD path". A dry run goes by the method DRY."""
        method = "DRY" if (self.body or {}).get("dry_run") else self.method
        return re.search(on, f"{method} {self.path}") is not None


@dataclass
class Fault:
    kind: object
    on: str
    times: int | None
    after: int
    hits: int = 0
    must_fire: bool = True

    def need_not_fire(self):
        """Marks a fault with which a test shows that the caller does without a request."""
        self.must_fire = False

    def heal(self):
        self.times = self.hits

    def fires_on(self, request):
        if not request.matches(self.on) or self.hits == self.times:
            return False
        self.after -= 1
        self.hits += self.after < 0
        return self.after < 0

    async def answer(self, request, serve):
        match self.kind:
            case int(status):
                return web.json_response({"detail": "An injected fault"}, status=status)
            case "html":
                return web.Response(text="<html><h1>Please sign in</h1></html>", content_type="text/html")
            case "hang":
                await asyncio.Event().wait()
            case "lost":
                serve()
            case "down":
                pass
            case action:
                if asyncio.iscoroutine(waiting := action()):
                    await waiting
                return serve()
        request.transport.abort()
        return web.Response()


def check_that_all_fired(faults):
    idle = [fault for fault in faults if fault.must_fire and not fault.hits]
    assert not idle, f"These Airflow faults never fired: {idle}"
