"""Callers who ask for the same thing at the same time share one call."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class InFlight(Generic[Value]):
    def __init__(self) -> None:
        self._calls: dict[str, asyncio.Task[Value]] = {}

    async def share(self, key: str, call: Callable[[], Awaitable[Value]]) -> Value:
        async def run() -> Value:
            try:
                return await call()
            finally:
                del self._calls[key]

        if key not in self._calls:
            self._calls[key] = asyncio.create_task(run())
        return await asyncio.shield(self._calls[key])
