"""Reads the edges of a drawing back from its characters, as a person would.

It knows nothing of the layout. It follows wires in every direction, so wires that merely touch
count as connected; only an arrow cannot be passed backwards.
"""

import re
import unicodedata

UP, RIGHT, DOWN, LEFT = (0, -1), (1, 0), (0, 1), (-1, 0)
ARMS = {
    "UP": {UP},
    "RIGHT": {RIGHT},
    "DOWN": {DOWN},
    "LEFT": {LEFT},
    "VERTICAL": {UP, DOWN},
    "HORIZONTAL": {LEFT, RIGHT},
}
ASCII_ARMS = {
    **dict.fromkeys("-=.", ARMS["HORIZONTAL"]),
    **dict.fromkeys("|:", ARMS["VERTICAL"]),
    "+": {UP, RIGHT, DOWN, LEFT},
}


def arms(character):
    if character in "▶>[]" or character.isalnum():
        return ARMS["HORIZONTAL"]
    if character.isascii():
        return ASCII_ARMS.get(character, set())
    return {arm for word in unicodedata.name(character).split() for arm in ARMS.get(word, ())}


def trace(drawing, compact):
    """Each edge as (source, target, the text along its wire), between nodes named like `n7`."""
    lines = drawing.splitlines()
    grid = {(x, y): c for y, line in enumerate(lines) for x, c in enumerate(line) if c != " "}
    owners = {}
    for y, line in enumerate(lines):
        for name in re.finditer(r"n\d+", line):
            cells = _line_cells(name, y) if compact else _box_cells(grid, name, y)
            owners.update(dict.fromkeys(cells, name[0]))
        for space in re.finditer(r"(?<=p[a-e]) (?=\[c)", line):  # between a port and a condition
            grid[space.start(), y] = "-"
    found = []
    for (x, y), source in owners.items():
        start = (x + 1, y)
        if start not in owners and LEFT in arms(grid.get(start, " ")):
            found += [(source, *end) for end in _follow(grid, owners, start)]
    return sorted(found)


def _line_cells(name, y):
    return [(x, y) for x in range(name.start() - 2, name.end() + 2)]


def _box_cells(grid, name, y):
    left, top = name.start() - 2, y - 1
    right = next(x for x in range(left + 1, left + 99) if grid[x, top] in "┐+")
    bottom = next(row for row in range(y, y + 99) if grid[left, row] in "└+")
    return [(x, row) for x in range(left, right + 1) for row in range(top, bottom + 1)]


def _follow(grid, owners, start):
    walkers, seen = [(start, RIGHT, "")], set()
    while walkers:
        (x, y), heading, text = walkers.pop()
        here = grid[x, y]
        assert (x, y, heading, text[:9]) not in seen, "a wire runs in a circle"
        seen.add((x, y, heading, text[:9]))
        if here in "▶>" and heading == LEFT:
            continue
        if here in "▶>" and (x + 1, y) in owners:
            yield owners[x + 1, y], text
            continue
        text += here if here.isalnum() else ""
        back = (-heading[0], -heading[1])
        ways = arms(here) - {back} if back in arms(here) else {heading}  # else pass underneath
        for way in ways:
            cell = (x + way[0], y + way[1])
            ahead = arms(grid.get(cell, " "))
            meets = (-way[0], -way[1]) in ahead
            passes_under = way in ARMS["HORIZONTAL"] and ahead == ARMS["VERTICAL"]
            if cell not in owners and (meets or passes_under):
                walkers.append((cell, way, text))
            else:
                assert cell in owners or here in "+o" or "○" in grid.get(cell, ""), (x, y)
