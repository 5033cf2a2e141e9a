"""Many votes at once stay within Slack's rate limits, and are still checked against the groups as they are now."""

import asyncio
import json
from dataclasses import replace

import pytest

from sectionbot.bot.pace import Pace
from sectionbot.demo.slack.limits import METHODS
from tests.faults.checks import LOCKED, offered, ran_once
from tests.support.world import policy

LOOKUPS = ("usergroups.list", "usergroups.users.list", "users.info", "users.lookupByEmail")


@pytest.fixture(autouse=True)
def paced_lookups(world, calmer_timers):
    real = Pace()
    world.pace = replace(
        world.pace, between_group_lists=real.between_group_lists, account_calls_in_a_rush=real.account_calls_in_a_rush
    )


async def test_sixty_votes_under_twenty_groups_stay_within_a_minutes_limits(world, dag):
    people = [world.slack.add_person(f"Voter{number}") for number in range(60)]
    groups = [world.slack.add_group(f"team{number}", *people[number::20]) for number in range(20)]
    await world.start(policy("approvals = 2", approvers=json.dumps([f"@{group.handle}" for group in groups])))
    runs = []
    for number in range(30):
        run = dag.run(f"close{number:02}")
        runs.append((run, await world.card(run.run_id)))

    async def vote(person, card, after):
        await asyncio.sleep(after)
        await world.vote(person, card)

    await asyncio.gather(*(vote(person, runs[n // 2][1], n / 6) for n, person in enumerate(people)))
    await world.slack.until(lambda: all("smoke" in run.executed for run, _ in runs), within=90)
    assert len(await world.audit("approval")) == 60
    for method in LOOKUPS:
        times = [call.at for call in world.slack.calls(method)]
        busiest = max((sum(at <= other < at + 60 for other in times) for at in times), default=0)
        assert busiest <= METHODS[method].per_minute, method


async def test_a_list_that_was_asked_for_before_a_removal_does_not_count_a_vote(world, dag):
    run, card = await offered(world, dag)
    await world.ana.click(card, "Run section")
    await world.ana.sees_dialog("Will run")
    other = await world.card(dag.run("other").run_id)
    await world.ben.click(other, "Reject")
    await world.ben.sees_dialog("closes the offer")
    slow = world.slack.faults.delay("usergroups.list", 1)
    rejection = asyncio.create_task(world.ben.submit({"Reason": "no"}))
    await world.slack.until(lambda: slow.hits)
    world.approvers.members.remove(world.ana)
    await world.ana.submit()
    await world.ana.sees_dialog("does not let you")
    await rejection
    assert (run.executed, await world.audit("approval")) == (LOCKED, [])
    await world.vote(world.ben, card)
    await ran_once(world, run, card)
