"""Checks for `sectionbot doctor` that the people and groups in the config exist, and are enough for each policy."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sectionbot.bot.config.settings import Settings
from sectionbot.bot.slack.installation import FOR_EVER
from sectionbot.bot.slack.workspace import Workspace
from sectionbot.policies.authors import SERVICE_ACCOUNT, Authors
from sectionbot.policies.people import Person, Standing, is_group
from sectionbot.policies.policy import Policy
from sectionbot.policies.quorum import quorum
from sectionbot.setup.checks import Check, failure, passed, warning
from sectionbot.setup.rate_limits import patiently
from sectionbot.views.blocks import counted
from sectionbot.views.policy_wording import word_missing

STANDINGS = {
    Standing.OUTSIDER: "is not in this workspace",
    Standing.GUEST: "is a guest",
    Standing.DEACTIVATED: "is deactivated",
    Standing.BOT: "is a bot",
}


async def check_people(workspace: Workspace, settings: Settings) -> AsyncIterator[Check]:
    named = (
        name
        for p in settings.policy
        for name in (*p.deciders, *p.delegates, *p.break_glass, *p.freezers, *p.escalate_to)
    )
    people: dict[str, Person] = {}
    principals: dict[str, set[str]] = defaultdict(set)
    for principal in dict.fromkeys(named):
        slack_id = await patiently(partial(workspace.slack_id, principal, FOR_EVER))
        if is_group(principal):
            members = await patiently(partial(workspace.members, slack_id, FOR_EVER)) if slack_id else frozenset()
            for member in members:
                principals[member].add(principal)
            yield _check_group(principal, members)
        elif slack_id is None:
            yield failure(f"Slack has no active account for {principal}.", "Use the email in their Slack profile.")
        else:
            person = people[slack_id] = await patiently(partial(workspace.person, slack_id, frozenset(), FOR_EVER))
            principals[slack_id].add(principal)
            yield _check_person(principal, person)
    voters: dict[str, list[Person]] = defaultdict(list)
    for slack_id, own in principals.items():
        person = replace(people.get(slack_id) or Person(slack_id, slack_id), groups=frozenset(filter(is_group, own)))
        for principal in own if person.standing is Standing.MEMBER else ():
            voters[principal].append(person)
    for policy in settings.policy:
        yield _check_quorum(policy, voters)
    for user, link in settings.airflow_users.items():
        if link != SERVICE_ACCOUNT and "*" not in link and not await patiently(partial(workspace.has_account, link)):
            text = f"[airflow_users] links {user} to {link}, which Slack does not know."
            yield warning(text, "Correct it. Under self_approval = false, nobody can approve the runs of this user.")


def _check_group(group: str, members: frozenset[str]) -> Check:
    if members:
        return passed(f"{group} has {counted(len(members), 'member')}.")
    fix = "Check its handle and members. Free workspaces have no user groups: name people by email there."
    return failure(f"The user group {group} does not exist, or is empty.", fix)


def _check_person(principal: str, person: Person) -> Check:
    if person.standing is Standing.MEMBER:
        return passed(f"{principal} is {person.name}.")
    return failure(f"{principal} {STANDINGS[person.standing]}.", "Name a full member: the bot refuses all others.")


def _check_quorum(policy: Policy, voters: Mapping[str, Sequence[Person]]) -> Check:
    """`voters` holds the people whom each principal names. Of a large group, as many as there are places will do."""
    enough = {each.id: each for name in policy.deciders for each in voters.get(name, ())[: policy.approvals]}
    best = quorum(policy, enough.values(), Authors())
    if best.met:
        return passed(f'There are enough approvers for "{policy.name}".')
    text = f'Even if every approver voted, "{policy.name}" would still need {word_missing(best)}.'
    return failure(text, "Add approvers, or lower `approvals`.")
