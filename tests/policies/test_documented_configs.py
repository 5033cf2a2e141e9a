"""Every config in the manual loads, and the manual and the schemas keep up with the code."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import jsonschema
import pytest
from typer.testing import CliRunner

from sectionbot.bot.config.settings import Settings, load_settings
from sectionbot.cli.main import app
from sectionbot.policies.cases import Case, Cases
from sectionbot.policies.includes import TeamFile
from sectionbot.policies.policy import Policy

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


SHOWN = {
    f"{page.name}-{number}": block
    for page in [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
    for number, block in enumerate(blocks(page, "toml"), 1)
}


@pytest.mark.parametrize("name", SHOWN)
def test_a_shown_config_loads_and_fits_the_schema(name, tmp_path):
    data = tomllib.loads(SHOWN[name])
    schema = "sectionbot" if "case" not in data else "include" if "policy" in data else "cases"
    if "case" in data:
        (TeamFile if "policy" in data else Cases).model_validate(data)
    else:
        (tmp_path / "shown.toml").write_text(SHOWN[name], encoding="utf-8")
        load_settings(tmp_path / "shown.toml", offline=True)
    # Editors hand TOML's dates to a schema as text.
    as_json = json.loads(json.dumps(data, default=str))
    jsonschema.validate(as_json, json.loads((DOCS / f"schema/{schema}.schema.json").read_text()))


@pytest.mark.parametrize(("options", "name"), [([], "sectionbot"), (["--cases"], "cases"), (["--include"], "include")])
def test_the_published_schema_is_current(options, name):
    printed = json.loads(CliRunner().invoke(app, ["schema", *options]).stdout)
    path = f"docs/schema/{name}.schema.json"
    assert json.loads((ROOT / path).read_text()) == printed, f"Run: sectionbot schema {' '.join(options)} > {path}"


@pytest.mark.parametrize(("model", "page"), [(Settings, "configuration"), (Policy, "policies"), (Case, "policies")])
def test_every_key_is_documented(model, page):
    text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    assert [key for key in model.model_fields if f"`{key}`" not in text] == []


def test_the_policy_page_does_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(["sectionbot", "sectionbot.cases"], blocks(DOCS / "policies.md", "toml"), strict=True):
        Path(f"{name}.toml").write_text(text, encoding="utf-8")
    checked = CliRunner().invoke(app, ["check"])
    assert (checked.exit_code, checked.stdout) == (0, "Checked 2 policies and 3 cases: no problems.\n")
    command, output = blocks(DOCS / "policies.md", "console")[0].split("\n", 1)
    assert CliRunner().invoke(app, shlex.split(command)[2:]).stdout == output


def test_the_teams_page_does_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("teams").mkdir()
    for name, text in zip(["sectionbot", "teams/payments"], blocks(DOCS / "teams.md", "toml"), strict=True):
        Path(f"{name}.toml").write_text(text, encoding="utf-8")
    assert CliRunner().invoke(app, ["check"]).stdout == "Checked 2 policies and 1 case: no problems.\n"
