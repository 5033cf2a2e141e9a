"""Text is compared in one Unicode form, and a reason_pattern cannot hang or crash the bot."""

import re
import unicodedata
from itertools import product

import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from sectionbot.cli.main import app
from sectionbot.policies import rules
from sectionbot.policies.findings import Shadowed, findings
from sectionbot.policies.people import Person
from sectionbot.policies.policy import Target
from sectionbot.views.policy_wording import word_refusal
from tests.policies.builders import policy


@pytest.mark.parametrize(("in_config", "in_airflow", "in_slack"), list(product(["NFC", "NFD"], repeat=3)))
def test_the_unicode_form_makes_no_difference(in_config, in_airflow, in_slack):
    config, airflow, slack = (unicodedata.normalize(form, "Zürich") for form in (in_config, in_airflow, in_slack))
    books = policy(
        subjects=f"{config}/*",
        confirmation=f"{config} {{subject}}",
        reason_pattern=f"^{config}$",
        approvers=f"{config}@example.com",
    )
    target = Target("prod", "close", "gate", f"{airflow}/09")
    assert books.mismatch(target) is None
    assert policy(subjects="Z?rich/*").mismatch(target) is None
    assert policy(subjects="Zu*").mismatch(target) == "subjects"
    assert rules.check_confirmation(books, target, f"{slack} {slack.upper()}/09") is None
    assert rules.check_confirmation(books, target, "Zurich Zurich/09")
    assert rules.check_reason(books, slack) is None
    assert rules.may_decide(books, Person("U01", "Zoe", f"{slack}@example.com")) is None
    assert list(findings([books, policy(name="later", subjects=f"{airflow}/?")], [])) == [Shadowed("later", ("p",))]


def test_a_search_that_would_never_end_refuses_the_reason():
    slow = policy(reason_pattern=r"^(a|aa)+(?<!x)\1CHG$")
    refusal = rules.check_reason(slow, "a" * 200 + "!CHG")
    assert "took too long to check" in word_refusal(refusal)
    assert rules.check_reason(slow, "aaaaCHG") is None


@pytest.mark.parametrize(
    "pattern",
    [
        r"CHG-\d+",
        r"(?i)^(inc|chg)-\d{1,8}\b",
        r"^(?!.*test)(?=.*\d).{5,}",
        r"(?<=#)(?P<digit>\d)(?P=digit)",
        r"(?x) CHG - \d{ 1 }",
        r"CHG{e}",
        r"CHG-1{d<=1}|[{}]|\N{EM DASH}",
        r"^.{0,999999999}\Z",
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\w{40}\d{64}",
    ],
)
def test_a_pattern_means_what_it_means_to_python(pattern):
    for reason in ("CHG-12", "chg-1 test", "see #44", "CHG{e}", "CHX", "CHG-", "a — b", "CHG-1{1}"):
        accepted = rules.check_reason(policy(reason_pattern=pattern), reason) is None
        assert accepted == bool(re.search(pattern, reason)), reason


@pytest.mark.parametrize("pattern", ["a{999999999}", "((a?){999}|b){999}", "(?=(a{999}){999})", "(" * 999 + ")" * 999])
def test_a_pattern_that_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(ValidationError, match="not a valid regular expression"):
        policy(reason_pattern=pattern)


def test_check_names_a_repeat_that_is_too_large(tmp_path):
    keys = 'name = "p"\ndags = "*"\nchannel = "c"\napprovers = "@a"\nreason_pattern = "a{99999999999}"'
    (tmp_path / "bot.toml").write_text(f"[[policy]]\n{keys}")
    result = CliRunner().invoke(app, ["check", "--config", str(tmp_path / "bot.toml")])
    assert result.exit_code == 1
    assert 'policy "p": reason_pattern: is not a valid regular expression' in result.output
