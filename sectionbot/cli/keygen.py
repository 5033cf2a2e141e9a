"""`sectionbot keygen`."""

import typer


def keygen() -> None:
    """Print a new signing key for the bot, and its public key for Airflow."""
    from sectionbot.keys import PUBLIC_KEYS_VARIABLE, SIGNING_KEY_VARIABLE, SigningKey

    key = SigningKey.generate()
    typer.echo(f"{SIGNING_KEY_VARIABLE}={key.secret_text}\n{PUBLIC_KEYS_VARIABLE}={key.public.text}")
