import pytest

from plantline_engine.client import Client
from tests.support.plant import Plant


@pytest.fixture
def rig(request, tmp_path):
    (tmp_path / "peer").mkdir()
    rig = request.param(tmp_path / "peer", request)
    with rig.stack:
        rig.start()
        yield rig


@pytest.fixture
async def process(cli):
    """Like `plant`, but the engine is a process of its own, which `cli` can kill."""
    cli("engine", "start")
    plant = Plant(cli.workspace.folder)
    async with Client(cli.workspace) as plant.client:
        yield plant
