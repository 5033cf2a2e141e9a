"""People as Slack describes them, and the principals by which a policy names them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator

from sectionbot.text import normalised

# An id holds a digit, or is one of the older ones of nine letters. "SECURITY" is a handle that lacks its "@".
_SLACK_ID = re.compile(r"[UWS](?:(?=.*\d)[A-Z0-9]{2,}|[A-Z]{8})")
_HANDLE = re.compile(r"@[^@\s,;]+")
_EMAIL = re.compile(r"[^@\s<>,;:*]+@[^@\s<>,;:*.]+(\.[^@\s<>,;:*.]+)+")
HOST_PREFIX = "host:"


class Standing(StrEnum):
    MEMBER = "member"
    OUTSIDER = "outsider"
    GUEST = "guest"
    DEACTIVATED = "deactivated"
    BOT = "bot"


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    email: str | None = None
    standing: Standing = Standing.MEMBER
    groups: frozenset[str] = frozenset()
    on_behalf_of: "Person | None" = None
    """A delegate acts in the place of this approver, and with their rights."""

    @property
    def approver(self) -> "Person":
        """Returns the person whose place this one fills."""
        return self.on_behalf_of or self

    @property
    def ids(self) -> set[str]:
        """A delegate's vote uses up two people, and neither can fill another place."""
        return {self.id, self.approver.id}

    def named_by(self, principals: Iterable[str]) -> str | None:
        """Returns the first of `principals` that is this person or one of their groups."""
        own = (self.id, lowered(self.email) if self.email else None)
        return next((principal for principal in principals if principal in own or principal in self.groups), None)


def lowered(name: str) -> str:
    """Returns the form in which emails, group handles and Airflow user names are compared."""
    return normalised(name.strip().lower())


def is_email(text: str) -> bool:
    return _EMAIL.fullmatch(text) is not None


def is_host(person_id: str) -> bool:
    """Whether this is an operator on the bot's host, whom Slack does not know."""
    return person_id.startswith(HOST_PREFIX)


def is_group(principal: str) -> bool:
    # Emails are in lower case, so a capital S can only begin a group's id.
    return principal.startswith(("@", "S"))


def normalise_principal(typed: str) -> str:
    text = typed.strip()
    if _SLACK_ID.fullmatch(text):
        return text
    if text.isprintable() and (_HANDLE.fullmatch(text) or is_email(text)):
        return lowered(text)
    raise ValueError(f'{typed!r} is not a user group ("@release-managers"), an email or a Slack id ("U0123ABCD")')


Principal = Annotated[str, AfterValidator(normalise_principal)]
