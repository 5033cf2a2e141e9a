"""`sectionbot manifest`."""

import json
from typing import Annotated

import typer


def manifest(
    request_url: Annotated[
        str | None, typer.Option(help="For HTTP mode: the public https address of the bot's /slack/events.")
    ] = None,
) -> None:
    """Print the Slack app's manifest, and a link that creates the app from it."""
    from sectionbot.bot.slack.app_manifest import app_manifest, creation_link

    if request_url and not request_url.startswith("https://"):
        raise typer.BadParameter("Slack calls only https addresses.", param_hint="--request-url")
    app = app_manifest(request_url)
    typer.echo(json.dumps(app, indent=2))
    typer.echo(f"\nTo create the app from this manifest, open:\n{creation_link(app)}", err=True)
