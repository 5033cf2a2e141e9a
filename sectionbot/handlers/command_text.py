"""Parses the text of `/section`, as Slack and phones deliver it."""

import html
import re
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches

from sectionbot.errors import SectionbotError
from sectionbot.policies.fields import format_duration, parse_duration
from sectionbot.text import normalised
from sectionbot.views.commands import FREEZE_USAGE, Verb

LONGEST_TEXT = 800
MOST_WORDS = 16
MOST_PATTERNS = 20
# The values are how many of the second unit make one of the first.
_SMALLER_UNITS = {"wd": 7, "dh": 24, "hm": 60}
_DURATION = re.compile(r'(["“]?[\d.]+ \S+|\S+) ?')
_UNSEEN = re.compile("[\u200b-\u200f\u2060\ufeff\x00-\x08\x0e-\x1f\x7f]")
_LINK = re.compile(r"<((?:https?://|mailto:|tel:)[^<>|]*)(?:\|([^<>]*))?>", re.IGNORECASE)
_ENTITY = re.compile("&(?:amp|lt|gt);")
_WORD = re.compile(r"""["“”„«]([^"“”»]*)["“”»]|['‘’‚](.*?)['‘’](?=[\s,.]|$)|(?P<bare>\S+)""")
_SYNONYMS = {
    "ls": Verb.LIST,
    "approve": Verb.RUN,
    "answer": Verb.RUN,
    "?": Verb.HELP,
    "--help": Verb.HELP,
    "—help": Verb.HELP,
}


class BadCommand(SectionbotError):
    pass


@dataclass(frozen=True)
class Command:
    verb: Verb | None
    """There is no verb when the text is empty or begins with a name."""
    rest: str

    @property
    def words(self) -> list[str]:
        found = (_bare(match["bare"]) if match["bare"] else _inside(match) for match in _WORD.finditer(self.rest))
        words = [word.strip() for word in found if word.strip()]
        if len(words) > MOST_WORDS:
            raise BadCommand(
                f"Nothing was done. That is more than {MOST_WORDS} words. Put a name with spaces in quotes."
            )
        return words


@dataclass(frozen=True)
class FreezeOrder:
    patterns: list[str]
    length: timedelta
    reason: str


def parse(text: str) -> Command:
    if len(text) > LONGEST_TEXT:
        raise BadCommand(f"That is longer than {LONGEST_TEXT} characters. See /section help.")
    text = _LINK.sub(_link_as_typed, normalised(_UNSEEN.sub("", text)))
    text = _ENTITY.sub(lambda match: html.unescape(match[0]), text)
    # A whole command in backticks is still a command; other backticks quote a name.
    text = re.sub(r"^`+([^`]*)`+$", r"\1", text.strip())
    text = re.sub("`+", '"', " ".join(text.split()))
    first, _, rest = text.partition(" ")
    name = first.lower().strip('"“”*.,:!') or first
    if verb := _SYNONYMS.get(name) or next((each for each in Verb if each == name), None):
        return Command(verb, rest)
    return Command(None, text)


def close_verb(word: str) -> str | None:
    """Returns the verb that this word may be a misspelling of."""
    return next(iter(get_close_matches(word.lower(), [*Verb, "approve"], 1, 0.65)), None)


def retyped(verb: Verb | None, words: list[str]) -> str:
    """Returns text that `parse` reads as these words."""
    return " ".join([verb or Verb.LIST, *(f'"{word}"' if " " in word else word for word in words)])


def split_patterns(text: str) -> tuple[list[str], str]:
    """Splits the text into the comma-separated Dags at its start and the rest."""
    match = re.match(r"[^\s,]*(?:\s*,\s*[^\s,]+)*", text)
    assert match
    patterns = [bare for each in match[0].split(",") if (bare := each.strip(" \"“”„'‘’«»").rstrip("."))]
    if len(patterns) > MOST_PATTERNS:
        raise BadCommand(f"That is more than {MOST_PATTERNS} Dags. Use a pattern such as release_*.")
    return patterns, text[match.end() :].strip(" ,")


def parse_freeze(text: str, longest: timedelta) -> FreezeOrder:
    patterns, rest = split_patterns(text)
    if not (patterns and rest):
        raise BadCommand(f"Say which Dags, for how long and why. {FREEZE_USAGE}")
    length, rest = _leading_duration(re.sub(r"(?i)^for ", "", rest))
    if length > longest:
        most = format_duration(longest)
        raise BadCommand(f"An incident freeze lasts {most} at most. Put a longer one in the policy.")
    if not (reason := unquoted(rest)):
        raise BadCommand(f"Give a reason. {FREEZE_USAGE}")
    return FreezeOrder(patterns, length, reason)


def unquoted(text: str) -> str:
    match = _WORD.fullmatch(text)
    return _inside(match) if match else text


def _leading_duration(text: str) -> tuple[timedelta, str]:
    """Splits the text into the duration that it begins with and the rest."""
    first = _DURATION.match(text)
    assert first
    try:
        length = parse_duration(first[1].strip('"“”,:.'))
    except ValueError as error:
        raise BadCommand(f"{error}. {FREEZE_USAGE}") from None
    part: re.Match[str] = first
    while (following := _DURATION.match(text, part.end())) and _continues(part[1], following[1]):
        length += parse_duration(following[1].rstrip('"“”,:.'))
        part = following
    if part is not first and _may_be_a_count(part[1], rest := text[part.end() :]):
        raise BadCommand(
            f"Nothing was frozen: “{part[1]}” could be part of the length, or the start of the reason. Put the reason "
            f'in quotes: {text[: part.start()]}"{part[1]} {rest}" or {text[: part.end()]}"{rest}"'
        )
    return length, text[part.end() :]


def _continues(part: str, following: str) -> bool:
    """Tells "1h 30m" from "1h 500s from the database": only the next smaller unit, in its usual range, continues."""
    unit = re.search("([a-z])[a-z]*$", part.lower())
    amount = re.fullmatch(r'(\d+) ?([a-z])[a-z]*["“”,:.]*', following.lower())
    if not (unit and amount and _is_duration(following.rstrip('"“”,:.'))):
        return False
    return int(amount[1]) < _SMALLER_UNITS.get(unit[1] + amount[2], 0)


def _may_be_a_count(part: str, rest: str) -> bool:
    """An "m" can mean millions. It surely means minutes only in quarter hours, before a word that is no plural."""
    word = re.match(r"[^\W\d_]*", rest.lower())
    if not (word and word[0] and part[-1].isalpha()):
        return False
    is_minutes = part.lower() in ("15m", "30m", "45m") and not word[0].endswith("s")
    return word[0] == "ago" or (re.fullmatch(r"\d+ ?m", part.lower()) is not None and not is_minutes)


def _is_duration(text: str) -> bool:
    try:
        return bool(parse_duration(text))
    except ValueError:
        return False


def _inside(word: re.Match[str]) -> str:
    return next(filter(None, word.groups()), "")


def _bare(word: str) -> str:
    """Removes the bold marks of pasted text, stray quotes, and the full stop that a phone adds."""
    return re.sub(r"^[*<](.+)[*>]$", r"\1", word.rstrip(".,?!·").strip('"“”'))


def _link_as_typed(match: re.Match[str]) -> str:
    # Slack makes a link of anything that looks like a host, such as the task id "load.eu".
    return match[2] if match[2] and "/dags/" not in match[1] else match[1]
