from tests.support.plant import chain


async def test_approve_reject_and_replay(plant, console):
    await plant.apply(chain('{type: approval, question: "Change {{ $input.tool }}?", expiry: 8h}'))
    ui = await console()
    ids = [await plant.fire({"tool": tool}) for tool in ("[T4]", "T5")]
    await ui.sees("(2)")
    await ui.press("7")
    await ui.sees("2 waiting", "Change [T4]?", "in 7h59m", 'tool: "[T4]"')
    await ui.press("enter")
    await ui.sees("n1 · ◆ waiting")
    await ui.press("escape")
    await ui.type("aworn\n")
    await ui.sees("1 waiting", 'tool: "T5"', without=["Reason"])
    await ui.type("x\n")
    await ui.is_on("[ Cancel ]")
    await ui.press("right", "enter")
    await ui.sees("No run is waiting")
    ends = [(await plant.reaches(run_id, "completed")).nodes[-1] for run_id in ids]
    assert [node.ports for node in ends] == [("approved",), ("rejected",)]
    assert "worn" in str(ends[0].detail)
