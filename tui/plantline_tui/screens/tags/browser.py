"""A connection's tags, a folder at a time, to look at or to add to a node."""

import re
from typing import Any, NamedTuple

from plantline_engine.model.commissioning import Branch, BrowseTags
from plantline_engine.model.errors import PlantlineError
from plantline_engine.model.values import Json
from plantline_tui.screens.tags.watch import WatchScreen
from plantline_tui.shell.actions import action
from plantline_tui.shell.copying import copy
from plantline_tui.shell.listed import Listed, has_words, needs_row
from plantline_tui.sightings import access, compact
from plantline_tui.widgets.lines import Words
from plantline_tui.widgets.table import Column, Table
from plantline_tui.widgets.words import counted


class _Step(NamedTuple):
    folder: Branch
    cursor: int
    wanted: str


def _value(branch: Branch) -> Words:
    if branch.is_tag and branch.value is None:
        return branch.quality, "muted" if branch.quality == "Good" else "bad"
    return compact(branch.value) if branch.is_tag else ""


def _needs_tag(view: "TagBrowser") -> str | None:
    return needs_row(view) or (None if view.row.is_tag else "this is a folder; enter opens it")


def _needs_choice(view: "TagBrowser") -> str | None:
    return None if view.marked else _needs_tag(view)


class TagBrowser(Listed[Branch]):
    """It is dismissed with tags by name, as a node's `tags` holds them, or with None."""

    every = 2
    about_height = 2

    def __init__(self, connection: str, *, picking: bool = True) -> None:
        columns: list[Column[Branch]] = [
            Column("", lambda branch: ("✓", "good") if self._is_marked(branch) else "", 1),
            Column("NAME", lambda one: one.name if one.is_tag else (f"{one.name}/", "strong")),
            Column("TYPE", lambda branch: branch.datatype, most=16),
            Column("VALUE", _value, 10, most=24),
            Column("ADDRESS", lambda branch: (branch.address, "muted"), 10, most=0),
        ]
        super().__init__(Table(columns, self._key))
        self.connection, self.picking, self.crumb = connection, picking, f"{connection} tags"
        self.marked: dict[tuple[str, str], Branch] = {}
        self._path: list[_Step] = []
        self._cursor: int | None = None

    @staticmethod
    def _key(branch: Branch) -> tuple[str, str]:
        return branch.address, branch.name

    def _is_marked(self, branch: Branch) -> bool:
        return self._key(branch) in self.marked

    async def load(self) -> None:
        path = self._path
        try:
            under = path[-1].folder.address if path else None
            branches = await self.ask(BrowseTags(self.connection, under))
            empty = "Nothing matches this filter." if self.wanted else "Nothing is in here."
        except PlantlineError as error:
            branches, empty = [], str(error)
        if path is self._path:
            self.table.empty = empty
            rows = [one for one in branches if has_words(self.wanted, one.name, one.address)]
            self.table.show(rows, cursor=self._cursor)
            self._cursor = None
            self._sum_up()

    def _sum_up(self) -> None:
        marked = self.marked and f"{counted(len(self.marked), 'tag')} marked"
        where = "/".join(step.folder.name for step in self._path[-3:])
        self.show_rows(self.table.rows, " · ".join(filter(None, [where, marked or ""])))

    def _go(self, path: list[_Step], cursor: int, wanted: str) -> None:
        self._path, self._cursor = path, cursor
        self.set_filter(wanted)
        self.table.empty = "Asking the server..."
        self.table.show([])
        self._sum_up()
        self.reload()

    def about(self, branch: Branch) -> list[Words]:
        facts = [branch.quality, access(branch), compact(branch.value)] if branch.is_tag else []
        return [branch.address, " · ".join(filter(None, facts))]

    def _chosen(self) -> dict[str, Json]:
        """Under names that an expression can use as they are."""
        tags: dict[str, Json] = {}
        for branch in self.marked.values() or [self.row]:
            name = stem = re.sub(r"\W+", "_", branch.name).strip("_")[:80] or "tag"
            number = 1
            while name in tags:
                name = f"{stem}_{(number := number + 1)}"
            tags[name] = branch.settings or branch.address
        return tags

    @action("into", "enter", "right", "l", footer="open", unless=needs_row)
    def into(self) -> None:
        """Open a folder, or the members of a tag."""
        self._go([*self._path, _Step(self.row, self.table.cursor, self.wanted)], 0, "")

    @action("out", "escape", "left", "h", footer="back")
    def out(self) -> None:
        """Go up a level; from the top, leave."""
        if self._path:
            self._go(self._path[:-1], self._path[-1].cursor, self._path[-1].wanted)
        else:
            self.dismiss(None)

    @action("mark", "space", footer="mark", unless=_needs_tag)
    def mark(self) -> None:
        """Mark or unmark this tag. Marks stay when you open another folder."""
        if not self.marked.pop(self._key(self.row), None):
            self.marked[self._key(self.row)] = self.row
        self.table.down()
        self._sum_up()

    @action("mark-all", "*", unless=needs_row)
    def mark_all(self) -> None:
        """Mark all the tags in this list, or unmark them."""
        here = {self._key(branch): branch for branch in self.table.rows if branch.is_tag}
        if here.keys() <= self.marked.keys():
            self.marked = {key: one for key, one in self.marked.items() if key not in here}
        else:
            self.marked |= here
        self._sum_up()

    def _cannot_add(self) -> str | None:
        if self.picking:
            return _needs_choice(self)
        return "open the browser from a node's tags to add to them; y copies"

    @action("add", "a", footer="add to the node", unless=_cannot_add)
    def add(self) -> None:
        """Add the marked tags, or else this one, to the node."""
        chosen: Any = self._chosen()  # other views end with nothing
        self.dismiss(chosen)

    @action("watch", "w", footer="watch", unless=_needs_tag)
    def watch_tag(self) -> None:
        """Watch this tag change."""
        target = self.row.name if self.row.settings else self.row.address
        self.app.open(WatchScreen(self.connection, target))

    @action("copy", "y", footer="copy", unless=_needs_choice)
    def copy_tags(self) -> None:
        """Copy the marked tags, or else this one, as a node's YAML."""
        from plantline_engine.model.spelling import dump

        tags = self._chosen()
        copy(self.app, dump({"tags": tags}), counted(len(tags), "tag"))
