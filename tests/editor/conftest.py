import pytest

from plantline_engine.model.reference import describe
from plantline_engine.sdk.catalogue import discover
from plantline_tui.editor.library import Library
from tests.console.driving import console  # noqa: F401


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def library():
    return Library(describe(discover()))
