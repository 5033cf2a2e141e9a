"""Waits for a state that a test or the demo expects."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

PATIENCE_SECONDS = 30


async def until(
    condition: Callable[[], Any], within: float = PATIENCE_SECONDS, explain: Callable[[], str] = str
) -> Any:
    """Returns the first true result of `condition`, which may be async. The loop's clock works under a frozen time."""
    deadline = asyncio.get_running_loop().time() + within
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        if asyncio.get_running_loop().time() > deadline:
            raise TimeoutError(f"Still waiting after {within} s. {explain()}")
        await asyncio.sleep(0.01)
