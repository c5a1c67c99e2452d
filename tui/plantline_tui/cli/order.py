"""`plantline check-order`."""

from pathlib import Path
from typing import Annotated

import typer

from plantline_engine.model.order_calls import Chain, CheckOrder, MendOrder
from plantline_engine.model.values import encode
from plantline_tui.cli.app import AsJson, app, ask, read_files
from plantline_tui.cli.output import say, show, show_json


@app.command("check-order")
def check_order(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or folders, checked with no engine; else the saved pipelines."),
    ] = None,
    pipeline: Annotated[str | None, typer.Option(help="Only this one's outputs.")] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Mend what can be: in one apply, or in the files.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Name each hop that can swap readings before an in-order output. Exits 1 if there is one."""
    if paths:
        found = _check_files(paths, pipeline)
        if fix:
            _mend_files(paths, found)
            found = _check_files(paths, pipeline)
    else:
        if fix:
            result = ask(MendOrder(pipeline))
            for one in result.applied:
                say(f"mended pipeline '{one.name}' (v{one.version}): {one.summary}")
            for problem in result.problems:
                say(str(problem))
        found = ask(CheckOrder(pipeline))
    if as_json:
        show_json(found)
    else:
        _report(found)
    if any(chain.hops for chain in found):
        raise typer.Exit(1)


def _check_files(paths: list[Path], pipeline: str | None) -> list[Chain]:
    from plantline_engine.model.order import chains
    from plantline_engine.model.validation import check
    from plantline_engine.sdk.catalogue import discover

    checked = check(read_files(paths), discover()).or_raise()
    return chains((definition.model for definition in checked.definitions), pipeline)


def _mend_files(paths: list[Path], found: list[Chain]) -> None:
    from plantline_engine.model.documents import read_documents
    from plantline_engine.model.order import mended

    for file, before in read_files(paths).items():
        texts = {
            one.spellings.get(("name",), one.data["name"]): one.text
            for one in read_documents(file, before)[0]
            if one.data.get("kind") == "pipeline"
        }
        if not (changed := mended(texts, found)):
            continue
        after = before.replace("\r\n", "\n")
        for name, text in changed.items():
            after = after.replace(texts[name].strip(), text.strip(), 1)
        Path(file).write_text(after, "utf-8", newline="\r\n" if "\r\n" in before else "\n")
        for name in changed:
            say(f"mended pipeline '{name}' in {file}")


def _report(found: list[Chain]) -> None:
    for chain in found:
        verdict = "readings can swap before it" if chain.hops else "in order from end to end"
        show(f"output '{chain.node}' of '{chain.pipeline}': {verdict}")
        for hop in chain.hops:
            setting = hop.path[-1]
            value = encode(hop.mend).decode()
            show(f"  {hop}")
            show(f"    mend: {setting}: {value}" if hop.mend else f"    mend: choose its {setting}")
    if not found:
        say("no output delivers in order, so there is nothing to check")
    elif any(hop.mend for chain in found for hop in chain.hops):
        say("--fix makes these changes; a pipeline then runs one at a time, which can be slower")
