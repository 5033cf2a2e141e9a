"""Parses Slack's text formatting into flat spans, which the page draws and the tests read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

STYLES = {"*": "bold", "_": "italic", "~": "strike"}
ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}

_TOKEN = r"<[^<>\n]+>"
# A formatting mark counts only at the edge of a word, and an invisible joiner is no edge.
_JOINER = "\u2060"
_WORD = rf"[^\W_]|{_JOINER}"
_MARKUP = re.compile(
    r"```\n?(?P<pre>(?s:.+?))\n?```\n?"
    r"|^(?:>|&gt;) ?(?P<quote>.*)\n?"
    rf"|(?<!{_JOINER})`(?P<code>[^`\n]+)`"
    rf"|(?P<token>{_TOKEN})"
    r"|(?P<emoji>:[a-z0-9_+-]*[a-z][a-z0-9_+-]*:)"
    rf"|(?<!{_WORD})(?P<mark>[*_~])(?!\s)(?P<styled>(?>{_TOKEN}|`[^`\n]+`|.)+?)(?P=mark)(?!{_WORD})",
    re.MULTILINE,
)
_BARE_BROADCAST = re.compile(r"(?<![\w<])@(here|channel|everyone)\b")


@dataclass(frozen=True)
class Span:
    text: str
    kind: Literal["text", "emoji", "link", "mention", "date"] = "text"
    styles: tuple[str, ...] = ()
    # This is a link's URL, a mention's id, or a date's "epoch^format".
    target: str = ""


def spans(text_object: Mapping[str, Any], names: Mapping[str, str]) -> list[Span]:
    """Reads a Block Kit text object. `names` says how the id of a person, group or channel is shown."""
    text = text_object["text"]
    if text_object["type"] == "plain_text":
        return [Span(_unescape(text))]
    if not text_object.get("verbatim"):
        text = _BARE_BROADCAST.sub(r"<!\1>", text)
    return list(_read(text, (), names))


def _read(text: str, styles: tuple[str, ...], names: Mapping[str, str]) -> Iterator[Span]:
    position = 0
    for match in _MARKUP.finditer(text):
        if match.start() > position:
            yield Span(_unescape(text[position : match.start()]), styles=styles)
        position = match.end()
        if match["token"]:
            yield _token(match["token"][1:-1], styles, names)
        elif match["emoji"]:
            yield Span(match["emoji"], "emoji", styles)
        elif match["styled"]:
            yield from _read(match["styled"], (*styles, STYLES[match["mark"]]), names)
        elif match["code"]:
            yield from _read_code(match["code"], (*styles, "code"), names)
        elif match["pre"]:
            yield from _read_code(f"{match['pre']}\n", (*styles, "pre"), names)
        else:
            yield from _read(f"{match['quote']}\n", (*styles, "quote"), names)
    if position < len(text):
        yield Span(_unescape(text[position:]), styles=styles)


def _read_code(text: str, styles: tuple[str, ...], names: Mapping[str, str]) -> Iterator[Span]:
    """Code switches off styles and emoji, but links and mentions in it stay live."""
    for index, part in enumerate(re.split(f"({_TOKEN})", text)):
        if part:
            yield _token(part[1:-1], styles, names) if index % 2 else Span(_unescape(part), styles=styles)


def _token(token: str, styles: tuple[str, ...], names: Mapping[str, str]) -> Span:
    target, _, label = map(_unescape, token.partition("|"))
    if target.startswith("!date^"):
        return Span(label, "date", styles, target.removeprefix("!date^"))
    if target.startswith(("@", "#", "!")):
        mentioned = target.removeprefix("!subteam")[1:]
        return Span(names.get(mentioned, f"@{mentioned}"), "mention", styles, mentioned)
    return Span(label or target, "link", styles, target)


def _unescape(text: str) -> str:
    return re.sub("|".join(ENTITIES), lambda match: ENTITIES[match[0]], text).replace(_JOINER, "")
