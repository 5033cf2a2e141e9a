"""Compares what a person typed with stored names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from sectionbot.store.search_keys import fold

SUGGESTIONS = 3


def close_names(word: str, names: Sequence[str]) -> list[str]:
    """Returns the names that contain the word, then those that are spelt much like it or have a part that is."""
    typed = fold(word)
    alike: dict[str, list[str]] = defaultdict(list)
    for name in names:
        for spelling in (fold(name), *re.findall(r"[^\W\d_]{4,}", fold(name))):
            alike[spelling].append(name)
    close = (name for spelling in get_close_matches(typed, alike, cutoff=0.7) for name in alike[spelling])
    return list(dict.fromkeys([*(name for name in names if typed in fold(name)), *close]))[:SUGGESTIONS]
