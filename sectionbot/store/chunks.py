"""Working through many offers a few at a time."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

# Votes wait for the write lock, so no transaction may hold it for long.
OFFERS_A_TRANSACTION = 100
OFFERS_A_QUERY = 500


def chunks(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
