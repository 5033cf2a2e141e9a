"""The errors of the stand-in's Web API, and those that a person meets."""

from typing import Any

from sectionbot.errors import SectionbotError


class ApiError(SectionbotError):
    """An `ok: false` answer of the Web API."""

    def __init__(self, code: str, **fields: Any) -> None:
        super().__init__(code)
        self.answer = {"ok": False, "error": code, **fields}


class Misuse(ApiError):
    """An `ok: false` answer that only a mistake in the app can cause."""

    def __init__(self, code: str, *problems: str) -> None:
        super().__init__(code, response_metadata={"messages": [f"[ERROR] {problem}" for problem in problems]})
        self.description = "; ".join((code, *problems))


class CannotDo(SectionbotError):
    """Slack's client would not let the person do this: there is no such button, or they cannot see it."""


class NoAnswer(SectionbotError):
    """The app did not acknowledge what a person did, so Slack shows them an error."""
