"""Runs the console on the process's terminal, for as long as there is one."""

import asyncio
import os
import select
import signal
import sys
import threading

from textual.worker import WorkerFailed

from plantline_engine.workspace import Workspace
from plantline_tui.shell.app import Console
from plantline_tui.shell.look import has_unicode


class _OnTerminal(Console):
    crash: BaseException | None = None

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback with every local value, plant data and all."""
        self.crash = self.crash or (error.error if isinstance(error, WorkerFailed) else error)
        self.panic()


def run_console(
    workspace: Workspace,
    command: str,
    ascii_only: bool,
    mouse: bool,
    theme: str,
    *,
    read_only: bool = False,
) -> None:
    threading.Thread(target=_end_with_terminal, daemon=True).start()
    ascii_only = ascii_only or not has_unicode()
    app = _OnTerminal(workspace, command, ascii_only=ascii_only, read_only=read_only, theme=theme)

    async def run() -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, app.exit)
        await app.run_async(mouse=mouse)

    asyncio.run(run())
    if app.crash:
        raise app.crash


def _end_with_terminal() -> None:
    """A dropped link does not always bring SIGHUP, and Textual then spins on the end of input.

    There is no terminal left to restore, and writing to it could block, so this exits at once.
    """
    watch = select.poll()
    watch.register(sys.__stdin__ or 0, select.POLLHUP)
    watch.poll()
    os._exit(128 + signal.SIGHUP)
