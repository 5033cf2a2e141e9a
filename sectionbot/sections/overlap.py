"""Sends a limited number of requests at the same time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

AT_ONCE = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


async def overlap(call: Callable[[Item], Awaitable[Result]], items: Iterable[Item]) -> list[Result]:
    """Returns the results in the items' order. After a fault no further call starts."""
    results: dict[int, Result] = {}
    remaining = list(enumerate(items))[::-1]

    async def work() -> None:
        while remaining:
            position, item = remaining.pop()
            results[position] = await call(item)

    try:
        await asyncio.gather(*(work() for _ in range(min(AT_ONCE, len(remaining)))))
    finally:
        remaining.clear()
    return [results[position] for position in range(len(results))]
