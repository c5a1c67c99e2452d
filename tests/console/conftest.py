from tests.console.driving import console  # noqa: F401
