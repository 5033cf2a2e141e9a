from tests.oncall.slash_command import UNHURRIED, stored


async def test_the_empty_state_teaches_the_first_step(world):
    await world.start()
    home = await world.ana.open_home()
    assert "OnDemandSectionOperator" in home and "/section help" in home


async def test_an_offer_moves_from_waiting_through_running_to_decided(world, dag):
    await world.start()
    run = dag.run("r1", hanging={"smoke"}, announce=False)
    await stored(world, 1)
    assert "1 other offer waiting" in await world.mo.open_home()
    home = await world.ana.open_home()
    assert "Waiting for me (1)" in home
    await world.ana.click(home, "Run section")
    await world.ana.submit()
    await world.ana.sees_home("Nothing needs your approval")
    card = await world.card("Running")
    await world.ana.click(home, "Refresh")
    await world.ana.sees_home("Running now (1)")
    assert home.buttons == ["Refresh", "Stop"]
    run.finish()
    await world.slack.shows(card, "Succeeded")
    assert "Recently decided (1)" in await world.ana.open_home()


async def test_the_filter_narrows_home_and_is_kept(world, dag):
    await world.start(**UNHURRIED)
    for number in range(6):
        dag.run(f"r{number}", subject=f"DE/{number}", announce=False)
    dag.run("french", subject="FR/1", announce=False)
    await stored(world, 7)
    home = await world.ana.open_home()
    await world.ana.fill(home, {"Filter": "de/"})
    await world.ana.sees_home("Waiting for me (6)", "and 1 more")
    assert "french" not in await world.ana.open_home()
    await world.ana.click(home, "Show all")
    await world.ana.sees_dialog("6 offers waiting")
    await world.ana.fill(home, {"Filter": "%"})
    await world.ana.sees_home("No offer matches “%”")
    await world.ana.fill(home, {"Filter": ""})
    await world.ana.sees_home("Waiting for me (7)")
