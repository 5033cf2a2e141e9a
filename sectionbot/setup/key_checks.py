"""Compares the bot's signing key with an Airflow's public keys, for `sectionbot doctor`."""

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import AirflowError
from sectionbot.approvals.kinds.section.keys import key_trouble
from sectionbot.bot.config.environment import read_signing_key
from sectionbot.bot.config.errors import ConfigError
from sectionbot.keys import PUBLIC_KEYS_VARIABLE, SIGNING_KEY_VARIABLE
from sectionbot.setup.checks import Check, failure, passed, warning
from sectionbot.store.states import Cause

_EVERYWHERE = "for every Airflow component, and restart them"
_NEW_PAIR = (
    f"Run `sectionbot keygen`. Set {SIGNING_KEY_VARIABLE} for the bot, and {PUBLIC_KEYS_VARIABLE} {_EVERYWHERE}."
)


async def check_keys(client: AirflowClient, name: str, *, has_siblings: bool) -> Check:
    """`has_siblings` says that the bot signs for other Airflows too."""
    try:
        key = read_signing_key()
    except ConfigError as error:
        return failure(str(error), "Set it to the first line's value from `sectionbot keygen`.")
    add_ours = f"Put {key.public.text} into {PUBLIC_KEYS_VARIABLE} {_EVERYWHERE}." if key else _NEW_PAIR
    try:
        settings = await client.guard_settings()
    except AirflowError as error:
        text = f"Airflow's public keys could not be read, so they were not compared with the bot's. {error}"
        return warning(text, f"Upgrade the provider, and let the bot reach /sectionbot on the API server. {add_ours}")
    set_name = f"Set AIRFLOW__SECTIONBOT__AIRFLOW_NAME={name} {_EVERYWHERE}."
    match key_trouble(settings, key, name):
        case Cause.BAD_PUBLIC_KEYS, fault:
            return failure(str(fault), add_ours)
        case Cause.NO_SIGNING_KEY, _:
            text = "Airflow accepts only signed releases, and the bot has no signing key."
            return failure(text, f"Set {SIGNING_KEY_VARIABLE} to the key that belongs to Airflow's public key.")
        case Cause.OTHER_SIGNING_KEY, _:
            return failure("The bot's signing key belongs to none of Airflow's public keys.", add_ours)
        case Cause.OTHER_AIRFLOW, other:
            return failure(f"This Airflow accepts only the releases for {other!r}.", set_name)
    if not settings.public_keys:
        return warning("Airflow has no public key, so whoever can write an XCom can unlock a section.", add_ours)
    if has_siblings and not settings.airflow_name:
        return warning("A release that the bot has signed for another Airflow could be copied to this one.", set_name)
    return passed("Airflow accepts only signed releases, and trusts the bot's key.")
