"""Reads a TOML file into a model, with errors that name the file, the key and the cause."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sectionbot.errors import SectionbotError

LARGEST_FILE = 2**20
_MISTAKES_LISTED = 20
Model = TypeVar("Model", bound=BaseModel)

_CAUSES = {
    "missing": "is required",
    "tuple_type": "must be a list: [...] for a value, or [[double brackets]] for a table",
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "string_type": "must be text in quotes",
    "string_too_short": "must not be empty",
    "int_type": "must be a whole number, without quotes",
}


@dataclass(frozen=True)
class Mistake:
    key: str
    cause: str


class ConfigError(SectionbotError):
    def __init__(self, file: Path | str, *mistakes: Mistake) -> None:
        super().__init__("\n".join(": ".join(filter(None, (str(file), m.key, m.cause))) for m in mistakes))
        self.file = file
        self.mistakes = mistakes


def as_variable(name: str) -> str:
    """Spells a table's name as it appears in an environment variable."""
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(path, Mistake("", f"cannot be read: {error.strerror}")) from error
    except UnicodeDecodeError:
        raise ConfigError(path, Mistake("", "is not UTF-8 text; save it as UTF-8")) from None
    if len(text) > LARGEST_FILE:
        raise ConfigError(path, Mistake("", "is larger than 1 MiB"))
    return text


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; it holds curly quotes or no-break spaces, which pasting brings" if re.search("[“”\xa0]", text) else ""
        raise ConfigError(path, Mistake("", f"is not valid TOML: {error}{hint}")) from None


def validate(path: Path | str, model: type[Model], data: dict[str, Any], context: object = None) -> Model:
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        keys = set(_known_keys(model.model_json_schema()))
        mistakes = [Mistake(_key(p["loc"], data), _cause(p, keys)) for p in error.errors()[:_MISTAKES_LISTED]]
    # Inside `except`, this error would carry pydantic's, which holds the file's secrets.
    raise ConfigError(path, *mistakes)


def _key(location: Sequence[int | str], data: dict[str, Any]) -> str:
    """Names the key, as in `policy "releases": including[1].from`. Positions count from 1."""
    match location:
        case [str(table), int(index), *rest] if isinstance(data[table], list) and isinstance(data[table][index], dict):
            name = data[table][index].get("name")
            title = f'{table} "{name}"' if name else f"{table}[{index + 1}]"
            return f"{title}: {_path(rest)}" if rest else title
    return _path(location)


def _path(location: Sequence[int | str]) -> str:
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def _cause(problem: ErrorDetails, keys: set[str]) -> str:
    if problem["type"] == "string_type" and isinstance(problem["input"], dict):
        return "must be text in quotes; a key with a dot in it needs quotes too"
    if problem["type"] != "extra_forbidden":
        cause = _CAUSES.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        return cause.replace("<NAME>", as_variable(str(problem["loc"][-1])))
    typed = str(problem["loc"][-1])
    if typed in keys:
        return "does not belong here; a key is part of the nearest [table] above it"
    close = get_close_matches(typed.lower(), keys, 1)
    return f"unknown key; did you mean {close[0]}?" if close else "unknown key"


def _known_keys(schema: dict[str, Any]) -> Iterator[str]:
    for table in (schema, *schema.get("$defs", {}).values()):
        yield from table.get("properties", ())
