"""Reads the config file, and reloads it when it changes."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from sectionbot.airflow_client.settings import AirflowSettings
from sectionbot.bot.config.environment import Overrides, SlackSettings, airflow_environment
from sectionbot.bot.config.errors import ConfigError, Mistake, parse_toml, read_text, validate
from sectionbot.policies.authors import is_pattern, normalise_link
from sectionbot.policies.fields import Channel, Table
from sectionbot.policies.people import lowered
from sectionbot.policies.policy import Policy, as_toml
from sectionbot.store.urls import URL_FORMS, URL_START

__all__ = ["ConfigError", "Reloaded", "Settings", "SettingsFile", "SlackSettings", "load_settings"]

_SQLITE = "sqlite:///"
_DEFAULT_DATABASE = f"{_SQLITE}sectionbot.db"
_OFFLINE = "offline"
_READ_AT_START = ("database", "airflow", "health_address", "slack_address")


def _host_and_port(address: str) -> str:
    match = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:9464")
    return address


Address = Annotated[str, AfterValidator(_host_and_port)]


def _login_unless_offline(table: Any, validate_table: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    try:
        return validate_table(table)
    except ValidationError as error:
        # The check of the whole login needs the secrets, and files such as a CA exist only on the bot's host.
        needs_host = [e["type"] == ("path_not_file" if e["loc"] else "value_error") for e in error.errors()]
        if info.context == _OFFLINE and all(needs_host):
            return AirflowSettings.model_construct(**table)
        raise


class Settings(Table):
    """The config file of sectionbot."""

    database: str = Field(default=_DEFAULT_DATABASE, repr=False)
    """sqlite:///FILE, relative to this file, or postgresql://USER:PASSWORD@HOST/NAME."""
    operators_channel: Channel | None = None
    """Where the bot reports lasting trouble, a broken config, and sections that no policy matches."""
    health_address: Address | None = None
    """HOST:PORT for /healthz, /readyz and /metrics. Without it, 127.0.0.1:9464, or a free port if that is taken."""
    slack_address: Address = "127.0.0.1:3000"
    """HOST:PORT for Slack's requests in HTTP mode."""
    airflow: dict[str, Annotated[AirflowSettings, WrapValidator(_login_unless_offline)]] = Field(default_factory=dict)
    """One table for each Airflow."""
    airflow_users: dict[str, Annotated[str, AfterValidator(normalise_link)]] = Field(default_factory=dict)
    """Links an Airflow user name, or a pattern with * and ?, to a Slack email, a Slack id or "service"."""
    policy: tuple[Policy, ...] = ()
    """The first match decides. Without a match nobody may release."""

    @field_validator("database")
    @classmethod
    def _database_is_supported(cls, url: str) -> str:
        if not re.match(URL_START, url):
            raise ValueError(URL_FORMS)
        return url

    @field_validator("airflow_users")
    @classmethod
    def _users_in_lower_case(cls, users: dict[str, str]) -> dict[str, str]:
        links = {lowered(user): link for user, link in users.items()}
        if len(links) < len(users):
            raise ValueError("two user names differ only in letter case")
        for user, link in links.items():
            if "*" in link and user.count("*") != 1:
                raise ValueError(f'the * in "{link}" stands for a * in the user name, so "{user}" needs exactly one')
        return links

    @field_validator("policy")
    @classmethod
    def _names_differ(cls, policies: tuple[Policy, ...]) -> tuple[Policy, ...]:
        for name, count in Counter(policy.name for policy in policies).items():
            if count > 1:
                raise ValueError(f'{count} policies are named "{name}"; the audit log needs to tell them apart')
        return policies

    @property
    def policy_text(self) -> str:
        """Writes all that decides who may release as TOML for the audit log. It holds no secret."""
        # The order of the patterns decides which one matches, so only the plain names are sorted.
        names = sorted(self.airflow_users, key=lambda user: "" if is_pattern(user) else user)
        users = "".join(f"\n{as_toml(user)} = {as_toml(self.airflow_users[user])}" for user in names)
        tables = [f"[airflow_users]{users}"] if users else []
        return "\n\n".join(tables + [f"[[policy]]\n{policy.text}" for policy in self.policy])


def load_settings(path: Path, *, offline: bool = False) -> Settings:
    """With `offline`, the Airflows' secrets are not needed, and the result must not be used to connect to them."""
    return _parse(path, read_text(path), offline=offline)


def _parse(path: Path, text: str, *, offline: bool) -> Settings:
    data: dict[str, Any] = parse_toml(path, text) | Overrides().given()
    database = data.get("database", _DEFAULT_DATABASE)
    # Started from another folder, the bot must not begin a second database and forget what it has released.
    if isinstance(database, str) and database.startswith(_SQLITE) and database != _SQLITE:
        database = f"{_SQLITE}{path.absolute().parent / database.removeprefix(_SQLITE)}"
    data["database"] = database
    if not offline and isinstance(data.get("airflow"), dict):
        for name, table in data["airflow"].items():
            if isinstance(table, dict):
                table.update(airflow_environment(name))
    settings = validate(path, Settings, data, _OFFLINE if offline else None)
    if not offline and not settings.airflow:
        raise ConfigError(path, Mistake("airflow", "add an [airflow.NAME] table with the url of your Airflow"))
    return settings


@dataclass(frozen=True)
class Reloaded:
    previous: Settings
    needs_restart: tuple[str, ...]
    """These keys changed in the file, but the bot reads them only at its start."""


class SettingsFile:
    """Holds the last good settings of a file that may change."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path)
        self.current = _parse(path, text, offline=False)
        self.error: ConfigError | None = None
        self._seen = self._judged = text

    def reload(self) -> Reloaded | ConfigError | None:
        """Call this every second or so. It reports each change once, and None otherwise.

        A change counts when two calls in a row have seen it: half of a file that is still being
        written can be a valid policy, and a weaker one.
        """
        try:
            text = read_text(self.path)
        except ConfigError as error:
            return self._keep_last_good(error) if self._has_settled_on(str(error)) else None
        if not self._has_settled_on(text):
            return None
        try:
            fresh = _parse(self.path, text, offline=False)
        except ConfigError as error:
            return self._keep_last_good(error)
        previous, self.error = self.current, None
        kept = {key: getattr(previous, key) for key in _READ_AT_START}
        self.current = fresh.model_copy(update=kept)
        return Reloaded(previous, tuple(key for key, value in kept.items() if getattr(fresh, key) != value))

    def _has_settled_on(self, reading: str) -> bool:
        settled = reading == self._seen and reading != self._judged
        self._seen = reading
        if settled:
            self._judged = reading
        return settled

    def _keep_last_good(self, error: ConfigError) -> ConfigError:
        self.error = error
        return error
