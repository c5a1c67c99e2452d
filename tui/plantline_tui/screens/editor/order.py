"""What can still swap readings on their way to a draft's in-order outputs, in any pipeline."""

from plantline_engine.model.errors import NotFound, Problem
from plantline_engine.model.order_calls import CheckOrder, Hop
from plantline_tui.editor.draft import State
from plantline_tui.screens.editor.definitions import FILE
from plantline_tui.shell.app import Console


async def hops_before(app: Console, state: State, problems: list[Problem]) -> dict[str, list[Hop]]:
    """By output. A draft with errors has none, since the engine would check the saved version."""
    if any(problem.severity == "error" for problem in problems):
        return {}
    try:
        chains = await app.engine.ask(CheckOrder(str(state.data["name"]), {FILE: state.text}))
    except NotFound:
        return {}
    return {chain.node: chain.hops for chain in chains}
