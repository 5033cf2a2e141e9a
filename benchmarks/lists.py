"""How fast lists and Home answer with 10,000 waiting offers.

Each figure runs from the person's action in the Slack stand-in to the answer on their screen, through a running bot
and Socket Mode. There are as many decided offers as waiting ones.
"""

import logging
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

from benchmarks.figures import row, spread
from sectionbot.approvals.transaction import stable_id
from sectionbot.bot.pace import Pace
from sectionbot.demo.slack import SlackStandIn
from sectionbot.demo.slack.person import Person
from sectionbot.sections.clearing import Clearing
from sectionbot.sections.preview import Line, Preview
from sectionbot.store.database import Database
from sectionbot.store.states import State
from sectionbot.store.tables import Offer, Proposal
from tests.support.fake_airflow import FakeAirflow
from tests.support.world import World, policy

WAITING = 10_000
DECIDED = 10_000
DAGS = 200
TEAMS = 10
SAMPLES = 30
LINES = tuple(Line(task_id=f"load_table_{number}") for number in range(12))


def policies() -> list[str]:
    """Ana approves for half of the teams, and reads the channels of the others."""
    return [
        policy(
            f"self_approval = {str(team > 0).lower()}",
            name=f"team {team}",
            dags=f'["team{team}_*"]',
            approvers='["@security"]' if team % 2 else '["@approvers"]',
            channel=f"#team-{team}",
        )
        for team in range(TEAMS)
    ]


def offer(number: int, now: datetime) -> Offer:
    team, at = number % TEAMS, now - timedelta(minutes=4 * number)
    dag_id, run_id = f"team{team}_dag{number % DAGS}", f"scheduled__{at.isoformat()}"
    clearing = Clearing(dag_id=dag_id, run_id=run_id, instances=())
    preview = Preview(fingerprint=stable_id(number), dag_version=1, lines=LINES, clearing=clearing)
    return Offer(
        id=stable_id(number),
        airflow="test",
        dag_id=dag_id,
        run_id=run_id,
        task_id="publish",
        map_index=-1,
        manifest_id=str(number),
        run_after=at,
        label=f"Publish partition {number}",
        subject=f"region-{number}",
        details={"Rows": str(number), "Report": f"https://reports.example.com/{number}"},
        requested_by=(f"author{number % 50}@example.com",),
        proposals=[Proposal(preview=preview, created_at=at, votes=[])],
        attempts=[],
        offered_at=at,
        changed_at=at,
        announced_at=at,
        policy=f"team {team}",
        state=State.SUCCEEDED if number // DAGS % 2 else State.WAITING,
    )


async def fill(database: Database) -> None:
    now = datetime.now(UTC)
    for start in range(0, WAITING + DECIDED, 1000):
        async with database.transaction() as session:
            session.add_all(offer(number, now) for number in range(start, start + 1000))


async def timed(what: str, action: Callable[[], Awaitable[object]]) -> None:
    await action()
    seconds = []
    for _ in range(SAMPLES):
        began = time.perf_counter()
        await action()
        seconds.append(time.perf_counter() - began)
    row(f"{what}, with {WAITING:,} offers waiting", spread(seconds))


async def use(ana: Person) -> None:
    async def command(text: str, expected: str) -> None:
        ana.last_dialog = None
        await ana.command(f"/section {text}")
        await ana.sees_dialog(expected)

    async def search() -> None:
        assert ana.dialog and await ana.search(ana.dialog, "Search", "region-4")

    async def filtered_home() -> None:
        assert "region-4" in await ana.open_home()

    await timed("`/section`", lambda: command("", f"{WAITING:,} offers waiting"))
    await timed("`/section list DAG`", lambda: command("list team4_dag44", "50 offers waiting"))
    await timed("`/section status SUBJECT`", lambda: command("status region-44", "Will run 12 tasks"))
    await timed("A misspelt name", lambda: command("list taem4_dag44", "Did you mean"))
    await timed("`/section run`, the picker", lambda: command("run", f"{WAITING:,} offers match"))
    await timed("A search in the picker", search)
    await timed("Home", ana.open_home)
    await ana.fill(await ana.sees_home(), {"Filter": "region-4"})
    await timed("Home with a filter", filtered_home)


async def measure(folder: Path) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    async with SlackStandIn(rate_limits=False) as slack, FakeAirflow() as airflow:
        world = World(folder, slack, airflow)
        for team in range(TEAMS):
            slack.add_channel(f"team-{team}")
        # An Airflow that answered would say that these runs do not exist.
        airflow.fail(503, on="GET .*/dags/", times=sys.maxsize)
        await world.start(*policies(), **asdict(Pace()))
        try:
            await slack.until(lambda: world.audit("policy_change"))
            async with aclosing(Database(world.database_url)) as database:
                await fill(database)
            await use(world.ana)
        finally:
            await world.stop()
