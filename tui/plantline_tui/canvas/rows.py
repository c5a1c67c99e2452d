"""The third step of a layout: a row for each block, and a lane for each link.

A lane is the row along which a wire runs from its source's column to its target's, however far
that is; nothing else uses that stretch of it. The graph is walked depth first, one straight run
of blocks at a time, and each run settles below what is already there. So the main path is one
line, branches hang from it in order, and a new node can push others down but never swap them.

Sets of rows are the bits of an integer.
"""

from collections.abc import Iterator

from plantline_tui.canvas.plan import Block, Link


def assign_rows(blocks: list[Block]) -> None:
    placer = _Placer(1 + max((block.column for block in blocks), default=0))
    for root in blocks:
        if not root.inputs:
            branches = placer.place_run(None, root)
            while branches:
                link = branches.pop()
                branches += placer.place_run(link, link.target)


def rows_between(first: int, last: int) -> int:
    return (2 << last) - (1 << first)


class _Placer:
    def __init__(self, columns: int) -> None:
        self._used = _Occupancy(2 * columns)
        """Slot 2n is column n, and slot 2n + 1 is the channel to its right."""
        self._floors = [0] * columns
        self._outlets = [0] * columns
        self._inlets = [0] * columns
        self._bundles: dict[Block, dict[int, int]] = {}
        """For each block that has been placed, the inlets that are given out."""

    def place_run(self, link: Link | None, block: Block) -> list[Link]:
        """Place a link and all that follows it in a straight line. Return the branches left over.

        The last of these is to be placed first.
        """
        lowest = link.start_y if link else 0
        links = [(link, 0)] if link else []
        blocks: list[tuple[Block, int]] = []
        branches: list[Link] = []
        drop = 0
        while block not in self._bundles:
            blocks.append((block, drop - block.anchor))
            if not block.outputs:
                break
            *others, link = sorted(block.outputs, key=self._precedence)[::-1]
            branches += others
            drop += link.outlet
            links.append((link, drop))
            block = link.target
        rejoins = block in self._bundles

        blocked = 0
        for block, offset in blocks:
            lowest = max(lowest, self._floors[block.column] - offset)
            blocked |= self._blocked_for_block(block, offset)
        for link, offset in links:
            blocked |= self._blocked_for_lane(link) >> offset
        if rejoins:
            row = _first_gap(blocked, lowest, straight=links[-1][0].end_y - drop)
        else:
            row = max(lowest, blocked.bit_length())

        for block, offset in blocks:
            self._put_block(block, row + offset)
        for link, offset in links:
            self._put_lane(link, row + offset)
        return branches

    def _precedence(self, link: Link) -> tuple[int, bool, float]:
        # A wire to a block that is already placed turns upwards, so it leaves above the others.
        if link.target in self._bundles:
            return link.port, False, link.target.column
        return link.port, True, link.target.place

    def _blocked_for_block(self, block: Block, offset: int) -> int:
        slot = 2 * block.column
        first_pin = offset + block.anchor
        blocked = _clashes(self._used.rows(slot, slot), offset, block.height)
        # The first pin on each side is checked with the lane that the run gives it.
        if len(block.ports) > 1:
            blocked |= _clashes(self._used.rows(slot + 1, slot + 1), first_pin, len(block.ports))
        if block.inlets > 1:
            blocked |= _clashes(self._used.rows(slot - 1, slot - 1), first_pin, block.inlets)
        return blocked

    def _blocked_for_lane(self, link: Link) -> int:
        outlets = self._outlets[link.source.column]
        inlets = self._inlets[link.target.column]
        if link.source in self._bundles:
            outlets &= ~(1 << link.start_y)
        if link.target in self._bundles:
            self._give_inlet(link)
            inlets &= ~(1 << link.end_y)
        return self._used.rows(*_slots(link)) | outlets | inlets

    def _give_inlet(self, link: Link) -> None:
        given = self._bundles[link.target]
        link.inlet = given.setdefault(link.bundle, len(given))

    def _put_block(self, block: Block, y: int) -> None:
        block.y = y
        self._bundles[block] = {}
        self._floors[block.column] = y + block.height
        self._outlets[block.column] |= (1 << len(block.ports)) - 1 << y + block.anchor
        self._inlets[block.column] |= (1 << block.inlets) - 1 << y + block.anchor
        self._used.add(2 * block.column, 2 * block.column, rows_between(y, y + block.height - 1))

    def _put_lane(self, link: Link, y: int) -> None:
        link.lane = y
        self._give_inlet(link)
        self._used.add(*_slots(link), 1 << y)


def _first_gap(blocked: int, lowest: int, straight: int) -> int:
    """The row for a run that rejoins. Always underneath, bypasses would form a staircase."""
    if straight >= lowest and not blocked >> straight & 1:
        return straight
    free = ~(blocked >> lowest)
    return lowest + (free & -free).bit_length() - 1


def _slots(link: Link) -> tuple[int, int]:
    return 2 * link.source.column + 1, 2 * link.target.column - 1


def _clashes(used: int, offset: int, height: int) -> int:
    """The rows of a run at which something `offset` below it, `height` tall, would hit `used`."""
    clashes = 0
    for below in range(offset, offset + height):
        clashes |= used >> below if below >= 0 else used << -below
    return clashes


class _Occupancy:
    """The rows in use in each slot. As a segment tree, it makes a long lane as cheap as a short."""

    def __init__(self, slots: int) -> None:
        self._leaves = 1 << slots.bit_length()
        self._throughout = [0] * 2 * self._leaves
        self._somewhere = [0] * 2 * self._leaves

    def add(self, first: int, last: int, rows: int) -> None:
        for node in self._within(first, last):
            self._throughout[node] |= rows
            self._somewhere[node] |= rows
        for node in self._above(first, last):
            self._somewhere[node] |= rows

    def rows(self, first: int, last: int) -> int:
        rows = 0
        for node in self._within(first, last):
            rows |= self._somewhere[node]
        for node in self._above(first, last):
            rows |= self._throughout[node]
        return rows

    def _within(self, first: int, last: int) -> Iterator[int]:
        left, right = first + self._leaves, last + self._leaves + 1
        while left < right:
            if left & 1:
                yield left
            if right & 1:
                yield right - 1
            left, right = (left + 1) // 2, right // 2

    def _above(self, first: int, last: int) -> Iterator[int]:
        for end in {first, last}:
            node = end + self._leaves
            while node := node // 2:
                yield node
