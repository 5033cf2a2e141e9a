"""Finds the people whom somebody can turn to after a refusal."""

from contextlib import suppress

from sectionbot.approvals.context import Context
from sectionbot.approvals.directory import SlackError
from sectionbot.approvals.judging.voters import NAMES_KEPT
from sectionbot.policies.people import is_group
from sectionbot.policies.refusals import NotNamed, NotYourTurn, OwnChange, OwnOverride, Refusal


async def members_who_can(context: Context, refusal: Refusal, user_id: str) -> list[str]:
    """Returns the other members of the groups that the refusal names. Guests and outsiders are told of none."""
    members: set[str] = set()
    if isinstance(refusal, NotNamed | NotYourTurn | OwnChange | OwnOverride):
        with suppress(SlackError):
            for group in filter(is_group, refusal.allowed):
                members |= await context.directory.members(group, NAMES_KEPT)
    return sorted(members - {user_id})
