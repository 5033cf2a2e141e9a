"""`sectionbot doctor`."""

from collections import Counter

import typer

from sectionbot.cli.options import DEFAULT_CONFIG, Config


def doctor(config: Config = DEFAULT_CONFIG) -> None:
    """Check the config, the database, Slack, Airflow and each marker's policy.

    It changes nothing, and is safe beside a running bot. Each failure comes with its fix. Exits with 1 on a failure;
    warnings do not count.
    """
    import asyncio

    from sectionbot.setup.checks import Check, Verdict
    from sectionbot.setup.doctor import examine
    from sectionbot.views.blocks import counted

    colours = {Verdict.WARNING: typer.colors.YELLOW, Verdict.FAILURE: typer.colors.RED}
    verdicts: Counter[Verdict] = Counter()

    async def run() -> None:
        async for result in examine(config):
            if isinstance(result, Check):
                verdicts[result.verdict] += 1
                typer.secho(str(result), fg=colours.get(result.verdict))
            else:
                typer.secho(f"\n{result}" if verdicts else result, bold=True)

    asyncio.run(run())
    typer.echo(f"\n{counted(verdicts[Verdict.FAILURE], 'failure')}, {counted(verdicts[Verdict.WARNING], 'warning')}.")
    if verdicts[Verdict.FAILURE]:
        raise typer.Exit(1)
