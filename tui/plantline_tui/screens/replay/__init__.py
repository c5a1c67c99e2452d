"""A run, replayed on the graph of the version that ran."""

from plantline_engine.model.errors import BadInput
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console

_PATIENCE = 0.3


@action("run", on=Console)
async def replay(app: Console, run_id: str = "") -> None:
    """Replay the run with this id."""
    from plantline_tui.screens.replay.screen import replay_of

    if not run_id:
        raise BadInput("say which run, such as :run 9f2c41d0")
    below = app.screen
    slow = app.set_timer(_PATIENCE, lambda: app.say("reading the run…", "muted"))
    try:
        view = await replay_of(app, run_id)
    finally:
        slow.stop()
    app.say("")
    # The user may have moved on meanwhile, perhaps to the emergency stop.
    if app.screen is below:
        app.open(view)
