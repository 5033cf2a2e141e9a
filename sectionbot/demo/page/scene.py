"""Describes what one person sees in Slack, as JSON for the page."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rich.emoji import Emoji

from sectionbot.demo.slack.mrkdwn import spans
from sectionbot.demo.slack.surfaces import Json, Message, View
from sectionbot.demo.slack.workspace import Account, Channel, Workspace

SLACK_ONLY_NAMES = {":octagonal_sign:": ":stop_sign:"}
IN_COLOUR = "\N{VARIATION SELECTOR-16}"


def scene(workspace: Workspace, account: Account, channel: Channel | None) -> Json:
    """Without a channel, the person is on the Home tab."""
    timeline = channel.timeline.values() if channel else ()
    visible = [each for each in timeline if each.only_for in (None, account.id)]
    return {
        "counts": {each.name: len(each.messages) for each in workspace.channels.values()},
        "messages": [
            _message(message, [_message(each, []) for each in visible if each.thread_ts == message.ts])
            for message in visible
            if message.is_broadcast or not message.thread_ts
        ],
        "home": _view(account.home) if account.home and not channel else None,
        "dialog": _view(account.dialog) if account.dialog else None,
    }


def with_spans(value: Any, names: Mapping[str, str]) -> Any:
    """Adds to each Block Kit text object the spans to draw, so that the page parses no markup."""
    if isinstance(value, list):
        return [with_spans(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") not in ("plain_text", "mrkdwn"):
        return {key: with_spans(item, names) for key, item in value.items()}
    drawn = [asdict(span) for span in spans(value, names)]
    for span in drawn:
        if span["kind"] == "emoji":
            span["text"] = Emoji.replace(SLACK_ONLY_NAMES.get(span["text"], span["text"])) + IN_COLOUR
        elif value["type"] == "plain_text" and value.get("emoji", True):
            span["text"] = Emoji.replace(span["text"])
    return {**value, "spans": drawn}


def _message(message: Message, replies: list[Json]) -> Json:
    return {
        "id": f"{message.channel_id}/{message.ts}",
        "at": float(message.ts),
        "private": bool(message.only_for),
        "replies": replies,
        "blocks": with_spans(message.shown(), message.names),
    }


def _view(view: View) -> Json:
    return {
        "id": view.id,
        "title": view.title,
        "submit": view.submit_label,
        "close": (view.definition.get("close") or {}).get("text", "Cancel" if view.submit_label else None),
        "errors": view.errors,
        "blocks": with_spans(view.blocks, view.names),
    }
