"""What a person does to runs, from their table or from a replay."""

from datetime import UTC, datetime
from typing import Literal

from msgspec.structs import replace

from plantline_engine.model import calls
from plantline_engine.model.errors import NotNow
from plantline_engine.model.records import SHORT_ID, UNFINISHED, RunStatus, RunSummary
from plantline_tui.screens.runs.query import Query
from plantline_tui.screens.runs.table import duration_of, status_of
from plantline_tui.shell.app import Console
from plantline_tui.shell.dialogs import REASON, Choice, Form, Picker, Question
from plantline_tui.widgets.words import clock, counted

Act = Literal["retry", "cancel", "discard"]

_WHY = Question("Reason", hint="optional; goes in the audit log")
_COMMANDS = Question("Send commands", hint="type yes to let this old input drive a machine")
_MOST_COUNTED = 100_000
_EFFECTS = {
    "retry": "Each runs again with its own input, on the current version. A run that was "
    "retried before is left alone, and no old input drives a machine.",
    "cancel": "This includes those that arrive before you confirm. Each stops at its next safe "
    "point. What it has done stays done.",
    "discard": "They stay in history as failed, but no longer wait for a retry.",
}
_DONE = {"retry": "retried", "cancel": "cancelled", "discard": "discarded"}


def why_no_retry(run: RunSummary) -> str | None:
    fits = calls.ActOnRuns("retry", calls.RunFilter(statuses=(run.status,))).statuses()
    return None if fits else f"this run is {run.status}; only one that went wrong is retried"


def why_no_cancel(run: RunSummary) -> str | None:
    return None if run.status in UNFINISHED else "this run has already ended"


def _named(run: RunSummary) -> str:
    return f"run {run.id[:SHORT_ID]} of {run.pipeline}"


async def retry(app: Console, run: RunSummary) -> str | None:
    """Gives the new run's id."""
    buffers = await app.engine.ask(calls.ListBuffers(run.pipeline))
    questions = [_COMMANDS] * any(buffer.preset == "commands" for buffer in buffers)

    async def submit(commands: str = "") -> str:
        return await app.engine.ask(calls.RetryRun(run.id, commands.strip().lower() == "yes"))

    text = "A new run takes the same input, on the current version. Its outputs are sent again."
    if new := await app.answer(Form(f"Retry {_named(run)}?", [text], "Retry", submit, questions)):
        app.say(f"retried as {new[:SHORT_ID]}")
    return new


async def cancel(app: Console, run: RunSummary) -> None:
    async def submit(reason: str) -> RunStatus:
        return await app.engine.ask(calls.CancelRun(run.id, reason))

    text = "It stops at its next safe point. What it has done stays done."
    form = Form(f"Cancel {_named(run)}?", [text], "Cancel the run", submit, [_WHY], leave="Keep it")
    if status := await app.answer(form):
        app.say("it stops once its write under way has ended" if status == "running" else status)


async def act_on_all(app: Console, act: Act, query: Query) -> bool:
    wanted = query.filter()
    statuses = calls.ActOnRuns(act, wanted).statuses()
    if act != "cancel":  # what starts while the question is open was not counted
        now = datetime.now(UTC)
        wanted = replace(wanted, until=min(wanted.until or now, now))
    dead_letters = wanted.dead_letters or act == "discard"
    wanted = replace(wanted, statuses=statuses, dead_letters=dead_letters)
    count = await app.engine.ask(calls.CountRuns(wanted, _MOST_COUNTED)) if statuses else 0
    if not count:
        raise NotNow(f"no run that matches can be {_DONE[act]}")

    async def submit(reason: str) -> int:
        return await app.engine.ask(calls.ActOnRuns(act, wanted, reason), timeout=None)

    how_many = counted(count, "dead letter" if act == "discard" else "run")
    heading = f"{act.title()} {'over ' * (count == _MOST_COUNTED)}{how_many}?"
    text = [f"All that match: {str(query) or 'no filter is set'}", _EFFECTS[act]]
    form = Form(heading, text, f"{act.title()} all", submit, [REASON], danger=True, leave="Back")
    if (done := await app.answer(form)) is not None:
        app.say(f"{_DONE[act]} {counted(done, 'run')}")
    return done is not None


async def pick_run(app: Console, pipeline: str) -> str | None:
    """The id of one of its latest runs."""
    page = await app.engine.ask(calls.ListRuns(calls.RunFilter(pipeline), limit=200))
    if not page.runs:
        raise NotNow(f"history holds no run of '{pipeline}'")
    choices = [
        Choice(
            run.id,
            [(f"{run.id[:SHORT_ID]}  ", ""), status_of(run)],
            f"v{run.version}  {clock(run.started)}  {duration_of(run)[0]}  {run.error or ''}",
        )
        for run in page.runs
    ]
    return await app.answer(Picker(f"Runs of {pipeline}", choices))
