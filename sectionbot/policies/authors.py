"""Finds the authors of an offer's change, whom `self_approval = false` bars."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Self

from sectionbot.policies.people import Person, is_email, is_group, lowered, normalise_principal

SERVICE_ACCOUNT = "service"

_IN_SLACK = re.compile(r" \(Slack ([UW][A-Z0-9]+)\)$")


@dataclass(frozen=True)
class Authors:
    principals: frozenset[str] = frozenset()
    """These are the authors' emails and Slack ids."""
    unlinked: str | None = None
    """This author has no known Slack account, and so could be anybody."""
    links: tuple[tuple[str, str], ...] = ()
    """Each pair is an author's name and the email or id that it is linked to. Slack may not know that one."""

    def unknown_to_slack(self, principals: Collection[str]) -> Self:
        """Returns these authors, given that Slack has no account for `principals`."""
        unknown = next((user for user, link in self.links if link in principals), None)
        return replace(self, unlinked=self.unlinked or unknown)


def link_authors(
    triggering_user: str | None, requested_by: Collection[str], airflow_users: Mapping[str, str]
) -> Authors:
    """Links each name to Slack through `[airflow_users]`. A name without a line there must be an email."""
    links = {user: _link(user, airflow_users) for user in (triggering_user, *requested_by) if user and user.strip()}
    links |= {user: found[1] for user in requested_by if (found := _IN_SLACK.search(user))}
    people = {user: link for user, link in links.items() if link and link != SERVICE_ACCOUNT}
    return Authors(
        principals=frozenset(people.values()) | set(filter(is_email, map(lowered, people))),
        unlinked=next((user for user, link in links.items() if link is None), None),
        links=tuple(people.items()),
    )


def slack_author(person: Person) -> str:
    """Names somebody who asked for a run in Slack. No line of `[airflow_users]` can make them somebody else."""
    return f"{person.name} (Slack {person.id})"


def is_pattern(user: str) -> bool:
    """Brackets are plain text here, because names such as "renovate[bot]" hold them."""
    return "*" in user or "?" in user


def _link(user: str, airflow_users: Mapping[str, str]) -> str | None:
    """The name's own line comes first, and then the patterns in the order of the file."""
    name = lowered(user)
    if name in airflow_users and not is_pattern(name):
        return airflow_users[name]
    for pattern in filter(is_pattern, airflow_users):
        if fnmatchcase(name, pattern.replace("[", "[[]")):
            if "*" not in (link := airflow_users[pattern]):
                return link
            before, _, after = pattern.partition("*")
            if is_email(email := link.replace("*", name[len(before) : len(name) - len(after)])):
                return email
    return name if is_email(name) else None


def normalise_link(typed: str) -> str:
    if typed.strip().lower() == SERVICE_ACCOUNT:
        return SERVICE_ACCOUNT
    if typed.count("*") == 1 and is_email(typed.strip().replace("*", "name")):
        return lowered(typed)
    problem = ValueError(f'{typed!r} is not an email, a Slack user id or "{SERVICE_ACCOUNT}"')
    try:
        principal = normalise_principal(typed)
    except ValueError:
        raise problem from None
    if is_group(principal):
        raise problem
    return principal
