"""`sectionbot manifest`."""

import json
from typing import Annotated

import typer

from sectionbot.cli.options import DEFAULT_CONFIG, Config


def manifest(
    request_url: Annotated[
        str | None, typer.Option(help="For HTTP mode: the public https address of the bot's /slack/events.")
    ] = None,
    evidence: Annotated[
        bool | None, typer.Option(help="Ask for the scope that evidence needs. Default: if a policy takes evidence.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Print the Slack app's manifest, and a link that creates the app from it."""
    from sectionbot.bot.config.settings import load_settings
    from sectionbot.bot.slack.app_manifest import app_manifest, creation_link

    if request_url and not request_url.startswith("https://"):
        raise typer.BadParameter("Slack calls only https addresses.", param_hint="--request-url")
    # The app is often created before there is a config.
    if evidence is None and (config != DEFAULT_CONFIG or config.exists()):
        evidence = any(policy.takes_evidence for policy in load_settings(config, offline=True).policy)
    app = app_manifest(request_url, evidence=bool(evidence))
    typer.echo(json.dumps(app, indent=2))
    typer.echo(f"\nTo create the app from this manifest, open:\n{creation_link(app)}", err=True)
