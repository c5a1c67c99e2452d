"""The last step of a layout: the x of each block, and of each wire's turns.

Between two columns lies a channel, as wide as its parts need:

    │ box ├─port─┬─[condition]───┬─▶│ box │
                 └─[condition]───┘
               forks           joins

Each fork and each join is one vertical trunk on a track. Lanes and pins never share a row within
a channel, so the order of the tracks decides only how many wires cross.
"""

from collections import defaultdict
from collections.abc import Iterable

from plantline_tui.canvas.plan import Block, Kind, Link
from plantline_tui.canvas.rows import rows_between
from plantline_tui.canvas.sizes import port_label

_NARROWEST_CHANNEL = 3


def assign_columns(blocks: list[Block], compact: bool) -> int:
    """Place the blocks and wires from left to right, and return the width of it all."""
    columns: list[list[Block]] = [[] for _ in {block.column for block in blocks}]
    for block in blocks:
        columns[block.column].append(block)
    x = 0
    for number, column in enumerate(columns):
        if number:
            x = _lay_channel(columns[number - 1], column, x, 2 if compact else _NARROWEST_CHANNEL)
        widest = max((block.width for block in column if block.kind is Kind.STEP), default=0)
        for block in column:
            block.x = x
            if block.kind is Kind.STEP and not compact:
                block.width = widest
        x += max(block.width + _stub_length(block) for block in column)
    return x


def _stub_length(block: Block) -> int:
    """The room for a block's port names, and for the ends of the ports that lead nowhere."""
    connected = {link.outlet for link in block.outputs}
    lengths = (
        (len(port_label(port)) + 1 if port else 0) + (0 if outlet in connected else 2)
        for outlet, port in enumerate(block.ports)
    )
    return max(lengths, default=0)


def _lay_channel(left: list[Block], right: list[Block], x: int, narrowest: int) -> int:
    """Lay out the channel that starts at `x`, and return where it ends."""
    least = max(block.x + block.width for block in left) + narrowest
    leaving = [link for block in left for link in block.outputs]
    forks, count = _tracks((link.start_y, link) for link in leaving)
    for link, track in forks.items():
        link.fork = x + 1 + 2 * track
    x += 2 * count

    for link in leaving:
        link.label_x = x + 1
    x += max((len(link.label) + 1 for link in leaving if link.label), default=0)

    arriving = [link for block in right for link in block.inputs]
    joins, count = _tracks((link.end_y, link) for link in arriving)
    x += 2 * count + any(link.one_way and link.fork == x - 1 for link in arriving)
    for link, track in joins.items():
        link.join = x - 1 - 2 * track
    return max(x + 2, least)


def _tracks(pinned: Iterable[tuple[int, Link]]) -> tuple[dict[Link, int], int]:
    """Number the trunks that connect pins to lanes, outwards from the boxes; and count tracks."""
    by_pin: defaultdict[int, list[Link]] = defaultdict(list)
    for pin, link in pinned:
        by_pin[pin].append(link)
    trunks = []
    for pin, links in by_pin.items():
        rows = [pin, *(link.lane for link in links)]
        top, bottom = min(rows), max(rows)
        if top < bottom:
            # Of two trunks that reach down, the lower pin's goes inside; and the other way up.
            trunks.append((-pin if bottom > pin else pin, top, bottom, links))

    tracks: list[int] = []
    numbers: dict[Link, int] = {}
    for _, top, bottom, links in sorted(trunks, key=lambda trunk: trunk[0]):
        rows_used = rows_between(top, bottom + 1)  # a spare row keeps two trunks apart
        track = len(tracks)
        while track and not tracks[track - 1] & rows_used:
            track -= 1
        if track == len(tracks):
            tracks.append(0)
        tracks[track] |= rows_used
        numbers.update(dict.fromkeys(links, track))
    return numbers, len(tracks)
