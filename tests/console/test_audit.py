from tests.support.plant import chain


async def test_audit_lists_filters_and_follows(plant, console):
    await plant.apply(chain("{type: mock.call}"))
    ui = await console("audit")
    await ui.sees("pipeline test")
    await plant.estop("outputs")
    await ui.sees("estop", "a drill", "EMERGENCY STOP")
    await ui.type("/drill\n")
    await ui.sees("/ drill", without=["pipeline test"])
    await ui.press("enter")
    await ui.sees("Audit entry", "why: a drill")
    await ui.press("escape", "y")
    assert '"reason": "a drill"' in ui.app.clipboard
