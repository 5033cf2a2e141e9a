"""The config file, and the settings that come from the environment."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from sectionbot.airflow_client.settings import AirflowSettings
from sectionbot.bot.config.errors import ConfigError, Mistake, as_variable, parse_toml, read_text, validate
from sectionbot.policies.authors import normalise_link
from sectionbot.policies.fields import Channel, Table
from sectionbot.policies.policy import Policy, as_toml

__all__ = ["ConfigError", "Reloaded", "Settings", "SettingsFile", "SlackSettings", "load_settings"]

_SQLITE = "sqlite:///"
_DEFAULT_DATABASE = f"{_SQLITE}sectionbot.db"
_OFFLINE = "offline"
_ADDRESSES = ("health_address", "slack_address")
_READ_AT_START = ("database", "airflow", *_ADDRESSES)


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
    """For each Airflow user name that is not their Slack email: that email, their Slack id, or "service"."""
    policy: tuple[Policy, ...] = ()
    """The first match decides. Without a match nobody may release."""

    @field_validator("database")
    @classmethod
    def _database_is_supported(cls, url: str) -> str:
        if not re.match(r"sqlite(\+\w+)?:///.|postgres(ql)?(\+\w+)?://", url):
            raise ValueError("must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")
        return url

    @field_validator("airflow_users")
    @classmethod
    def _users_in_lower_case(cls, users: dict[str, str]) -> dict[str, str]:
        lowered = {user.strip().lower(): link for user, link in users.items()}
        if len(lowered) < len(users):
            raise ValueError("two user names differ only in letter case")
        return lowered

    @field_validator("policy")
    @classmethod
    def _names_differ(cls, policies: tuple[Policy, ...]) -> tuple[Policy, ...]:
        for name, count in Counter(policy.name for policy in policies).items():
            if count > 1:
                raise ValueError(f'{count} policies are named "{name}"; the audit log needs to tell them apart')
        return policies

    @property
    def policy_text(self) -> str:
        """Everything that bears on who may release, as TOML, without secrets. For the audit log."""
        users = "".join(f"\n{as_toml(user)} = {as_toml(link)}" for user, link in sorted(self.airflow_users.items()))
        tables = [f"[airflow_users]{users}"] if users else []
        return "\n\n".join(tables + [f"[[policy]]\n{policy.text}" for policy in self.policy])


def load_settings(path: Path, *, offline: bool = False) -> Settings:
    """With `offline`, the Airflows' secrets are not needed, and the result must not be used to connect to them."""
    return _parse(path, read_text(path), offline=offline)


def _parse(path: Path, text: str, *, offline: bool) -> Settings:
    data = parse_toml(path, text)
    database = _from_environment("SECTIONBOT_DATABASE") or data.get("database", _DEFAULT_DATABASE)
    # Started from another folder, the bot must not begin a second database and forget what it has released.
    if isinstance(database, str) and database.startswith(_SQLITE) and database != _SQLITE:
        database = f"{_SQLITE}{path.absolute().parent / database.removeprefix(_SQLITE)}"
    data["database"] = database
    data |= {key: value for key in _ADDRESSES if (value := _from_environment(f"SECTIONBOT_{key.upper()}"))}
    if not offline and isinstance(data.get("airflow"), dict):
        for name, table in data["airflow"].items():
            if isinstance(table, dict):
                table.update(airflow_environment(name))
    settings = validate(path, Settings, data, _OFFLINE if offline else None)
    if not offline and not settings.airflow:
        raise ConfigError(path, Mistake("airflow", "add an [airflow.NAME] table with the url of your Airflow"))
    return settings


def airflow_variable(name: str, key: str) -> str:
    return f"SECTIONBOT_AIRFLOW__{as_variable(name)}__{key.upper()}"


def airflow_environment(name: str) -> dict[str, str]:
    """The keys of `[airflow.NAME]` that the environment sets."""
    values = {key: _from_environment(airflow_variable(name, key)) for key in AirflowSettings.model_fields}
    return {key: value for key, value in values.items() if value}


def _from_environment(variable: str) -> str | None:
    """The variable's value, or the content of the mounted file that VARIABLE_FILE names."""
    if file := os.environ.get(f"{variable}_FILE"):
        return read_text(Path(file)).strip()
    return os.environ.get(variable)


class SlackSettings(Table):
    bot_token: SecretStr
    app_token: SecretStr | None = None
    signing_secret: SecretStr | None = None
    api_url: str = "https://slack.com/api/"

    @field_validator("api_url")
    @classmethod
    def _ends_with_a_slash(cls, url: str) -> str:
        return url.rstrip("/") + "/"

    @classmethod
    def from_environment(cls) -> Self:
        def refuse(variable: str, cause: str) -> ConfigError:
            return ConfigError("the environment", Mistake(variable, cause))

        found = {key: (_from_environment(f"SLACK_{key.upper()}") or "").strip() for key in cls.model_fields}
        if not found["bot_token"].startswith(("xoxb-", "xoxe.xoxb-")):
            raise refuse("SLACK_BOT_TOKEN", "set it to the app's Bot User OAuth Token, which starts with xoxb-")
        if not found["app_token"] and not found["signing_secret"]:
            raise refuse("SLACK_APP_TOKEN", "set it for Socket Mode, or set SLACK_SIGNING_SECRET for HTTP mode")
        if found["app_token"] and not found["app_token"].startswith("xapp-"):
            raise refuse("SLACK_APP_TOKEN", "must be an app-level token, which starts with xapp-")
        if found["api_url"] and not found["api_url"].startswith(("http://", "https://")):
            raise refuse("SLACK_API_URL", "must be an http(s) address")
        return cls.model_validate({key: value for key, value in found.items() if value})


@dataclass(frozen=True)
class Reloaded:
    previous: Settings
    needs_restart: tuple[str, ...]
    """Keys that changed in the file but are read only at the start."""


class SettingsFile:
    """The last good settings of a file that may change."""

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
