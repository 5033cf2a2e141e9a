"""Working through many offers a few at a time."""

from collections.abc import Iterator, Sequence

# Votes wait for the write lock, so no transaction may hold it for long.
OFFERS_A_TRANSACTION = 100
OFFERS_A_QUERY = 500


def chunks(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
