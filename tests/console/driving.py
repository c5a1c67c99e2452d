"""Drives a real console, by its keys, against the test's engine."""

import asyncio
import contextvars
from contextlib import suppress

import pytest
from textual import events
from textual._context import visible_screen_stack
from textual.keys import _character_to_key

from plantline_tui.shell.app import Console
from tests.support.waiting import eventually

__tracebackhide__ = True


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def strips(self):
        with self.app._context():
            visible_screen_stack.set(self.app._background_screens)
            return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        """The screen, as it is drawn."""
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def cursor(self):
        """What is drawn in reverse below the header and its banners."""
        below = self.strips[self.app.views[-1].header.size.height :]
        return "".join(s.text for strip in below for s in strip if s.style and s.style.reverse)

    def has_left_overview(self):
        screen = self.app.screen
        return getattr(screen, "crumb", "") != "Overview" or screen.message.size.height

    async def press(self, *keys):
        """All at once, as a slow link delivers them. Returns once the console has taken them."""
        for key in keys:
            single = len(key) == 1
            name = _character_to_key(key) if single else key
            self.app.post_message(events.Key(name, key if single else None))
        taken = asyncio.Event()
        self.app.call_later(taken.set)
        await eventually(lambda: taken.is_set() or not self.app.is_running)

    async def type(self, text):
        """A line end is Enter."""
        await self.press(*({"\n": "enter", "\t": "tab"}.get(one, one) for one in text))

    async def command(self, line):
        await self.type(f":{line}\n")

    async def sees(self, *texts, without=()):
        def shows():
            screen = self.text
            wanted = all(text in screen for text in texts)
            return wanted and not any(text in screen for text in without) and screen

        try:
            return await eventually(shows)
        except AssertionError:
            raise AssertionError(f"wanted {texts} without {without} on\n{self.text}") from None

    async def is_on(self, text):
        try:
            await eventually(lambda: text in self.cursor)
        except AssertionError:
            raise AssertionError(f"the cursor is on '{self.cursor}' in\n{self.text}") from None


@pytest.fixture
async def console(plant):
    """`ui = await console("runs")` opens a console with that command. It may be called again."""
    closing, tasks = asyncio.Event(), []

    async def open_console(command="overview", size=(80, 24), **options):
        opened = asyncio.get_running_loop().create_future()

        async def run():
            app = Console(plant.workspace, command, **options)
            async with app.run_test(size=size) as pilot:
                opened.set_result(Driver(app, pilot))
                await closing.wait()

        tasks.append(asyncio.create_task(run(), context=contextvars.copy_context()))
        await asyncio.wait([opened, tasks[-1]], return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            tasks.pop().result()
        ui = opened.result()
        await eventually(lambda: ui.app.views and ui.app.status, what="the console to attach")
        if command.partition(" ")[0] not in [tab.title.lower() for tab in Console.tabs.values()]:
            await eventually(ui.has_left_overview, what=f"'{command}' to open or to be refused")
        return ui

    yield open_console
    closing.set()
    for task in tasks:
        with suppress(asyncio.CancelledError):
            await task
