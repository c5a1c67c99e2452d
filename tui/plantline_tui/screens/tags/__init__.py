"""Commissioning: a connection's tags, and its values live."""

from plantline_tui.screens.tags.browser import TagBrowser
from plantline_tui.screens.tags.watch import WatchScreen

__all__ = ["TagBrowser", "WatchScreen"]
