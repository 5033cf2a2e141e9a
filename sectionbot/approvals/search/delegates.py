"""Finds the person whom somebody names as their delegate. Slack sends a command's mentions as plain names."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from sectionbot.approvals.context import Context
from sectionbot.approvals.directory import RECENT
from sectionbot.approvals.judging.voters import NAMES_KEPT
from sectionbot.policies.people import Person, is_email, is_group, lowered
from sectionbot.policies.policy import Policy
from sectionbot.text import folded

# Slack answers 100 lookups a minute, and votes need them too.
MOST_LOOKED_UP = 50
MOST_SUGGESTED = 5
_USER_ID = re.compile(r"[UW][A-Z]*\d[A-Z0-9]*")


@dataclass(frozen=True)
class NoSuchDelegate:
    typed: str
    suggestions: Sequence[Person]
    allowed: tuple[str, ...]


async def find_delegate(
    context: Context, approver: Person, policies: Sequence[Policy], typed: str
) -> str | NoSuchDelegate:
    """Returns a Slack id. A name is taken only if it is a whole name of exactly one of the policies' delegates."""
    directory, name = context.directory, folded(typed.removeprefix("@"))
    allowed = tuple(dict.fromkeys(principal for policy in policies for principal in policy.delegates))
    if _USER_ID.fullmatch(typed):
        return typed
    if is_email(name):
        return await directory.slack_id(lowered(name), RECENT) or NoSuchDelegate(typed, (), allowed)
    ids = sorted({each for principal in allowed for each in await _ids(context, principal)} - {approver.id})
    if len(ids) > MOST_LOOKED_UP:
        # A user name is usually the first part of the person's email.
        email = f"{name}@{(approver.email or '').rpartition('@')[2]}"
        ids = list(await _ids(context, email)) if is_email(email) else []
    found = await asyncio.gather(*(directory.names_of(each, NAMES_KEPT) for each in ids))
    names = {user_id: [folded(each) for each in own] for user_id, own in zip(ids, found, strict=True)}
    if len(exact := [user_id for user_id in ids if name in names[user_id]]) == 1:
        return exact[0]
    close = [each for each in ids if get_close_matches(name, [*names[each], *" ".join(names[each]).split()], 1, 0.7)]
    return NoSuchDelegate(typed, [directory.last_known(each) for each in (exact or close)[:MOST_SUGGESTED]], allowed)


async def _ids(context: Context, principal: str) -> frozenset[str]:
    if is_group(principal):
        return await context.directory.members(principal, RECENT)
    return frozenset(filter(None, [await context.directory.slack_id(principal, NAMES_KEPT)]))
