"""Under `self_approval = false`, an author whom Slack does not know could be anybody."""

import pytest

from tests.support.fake_airflow import Marker
from tests.support.world import policy

FOUR_EYES = policy("self_approval = false", 'break_glass = "@approvers"')
NO_REPLY = "7+ana@users.noreply.example.com"


@pytest.mark.parametrize("requested_by", [[NO_REPLY], ["cy@example.com", NO_REPLY]])
async def test_an_unknown_address_blocks_until_a_pattern_links_it(world, requested_by):
    dag = world.airflow.add_dag("release", gate=Marker(requested_by=requested_by))
    await world.start(FOUR_EYES)
    run = dag.run()
    card = await world.card(run.run_id)
    for person, button in ((world.ana, "Run section"), (world.ben, "Break glass")):
        await person.click(card, button)
        await person.sees_dialog(NO_REPLY, "[airflow_users]")

    await world.change_config('[airflow_users]\n"*+ana@users.noreply.example.com" = "ana@example.com"', FOUR_EYES)
    await world.ana.click(card, "Run section")
    await world.ana.sees_dialog("you cannot approve it")
    assert run.executed == ["build"]
    await world.vote(world.ben, card)
    await world.slack.shows(card, "Succeeded")
