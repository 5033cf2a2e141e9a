"""Writes values as TOML."""

import json
from functools import lru_cache

import tomlkit


def as_toml(value: object) -> str:
    """Writes a value as TOML on one line."""
    # Inside an array, tomlkit writes tables inline.
    array = tomlkit.array()
    array.append(value)
    return array.as_string()[1:-1]


@lru_cache(maxsize=4096)
def as_toml_lines(json_object: str) -> str:
    """Writes one key a line. Every audit entry holds its policy's text and tomlkit is slow, hence the cache."""
    return "\n".join(f"{key} = {as_toml(value)}" for key, value in json.loads(json_object).items())
