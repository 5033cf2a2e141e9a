"""Reads the `[sectionbot]` part of Airflow's own config."""

from fnmatch import fnmatchcase

from airflow.configuration import conf

from sectionbot.keys import BadKey, PublicKey, parse_public_keys
from sectionbot.sections.signatures import Trust


def runs_in_airflow(dag_id: str) -> bool:
    return any(fnmatchcase(dag_id, pattern.strip()) for pattern in _setting("run_in_airflow").split(","))


def public_keys() -> tuple[PublicKey, ...]:
    try:
        return parse_public_keys(_setting("public_keys"))
    except BadKey as error:
        raise BadKey(f"Airflow's setting [sectionbot] public_keys is wrong. {error}") from None


def airflow_name() -> str | None:
    return _setting("airflow_name").strip() or None


def trust(dag_id: str) -> Trust:
    """The plugin has no key to sign with, so a Dag that may be run from Airflow needs no signature."""
    return Trust() if runs_in_airflow(dag_id) else Trust(public_keys(), airflow_name())


def _setting(name: str) -> str:
    return conf.get("sectionbot", name, fallback="") or ""
