"""Patterns in [airflow_users]."""

import pytest
from pydantic import ValidationError

from sectionbot.bot.config.settings import Settings
from sectionbot.policies.authors import link_authors

LINKS = {
    "svc-*": "service",
    "*[bot]": "service",
    "*+ana@users.noreply.example.com": "ana@example.com",
    "*@corp.internal": "*@example.com",
    "CORP\\*": "*@example.com",
    "svc-ben": "U0BEN",
    "s*": "U0SAM",
}


@pytest.mark.parametrize(
    ("user", "barred", "unlinked"),
    [
        ("SVC-deploy", [], False),
        ("svc-ben", ["U0BEN"], False),
        ("sam", ["U0SAM"], False),
        ("renovate[bot]", [], False),
        ("bob", [], True),
        ("12+ana@users.noreply.example.com", ["12+ana@users.noreply.example.com", "ana@example.com"], False),
        ("Cy@corp.internal", ["cy@corp.internal", "cy@example.com"], False),
        ("corp\\cy", ["cy@example.com"], False),
        ("corp\\cy young", [], True),
        ("mo@example.com", ["mo@example.com"], False),
    ],
)
def test_a_name_takes_its_own_line_or_else_the_first_pattern(user, barred, unlinked):
    authors = link_authors(None, [user], Settings(airflow_users=LINKS).airflow_users)
    assert (sorted(authors.principals), bool(authors.unlinked)) == (barred, unlinked)


@pytest.mark.parametrize("user", ["ana", "*.*"])
def test_a_star_in_the_email_needs_one_in_the_name(user):
    with pytest.raises(ValidationError, match="needs exactly one"):
        Settings(airflow_users={user: "*@example.com"})


def test_the_audited_text_keeps_the_order_of_the_patterns():
    text = Settings(airflow_users=LINKS).policy_text
    assert text.index('"svc-*"') < text.index('"s*"')
