"""A run's id is its key, scrambled so that neighbours differ in their first digits.

Since the scramble can be undone, finding a run by its id or its short id needs no index.
"""

import re

from sqlalchemy import ColumnElement, false, true

from plantline_storage.schema import runs

_WORD = 2**32
_FACTOR = 0x5BD1E995  # odd, so it has an inverse; under 2**31, so SQL's product fits 64 bits
_INVERSE = pow(_FACTOR, -1, _WORD)
_MOST_CANDIDATES = 20_000


def id_of(key: int) -> str:
    head = key * _FACTOR % _WORD
    return (head << 32 | key >> 32 ^ head).to_bytes(8).hex()


def key_of(run_id: str) -> int:
    head, tail = int(run_id[:8], 16), int(run_id[8:], 16)
    return (head ^ tail) % 2**31 << 32 | head * _INVERSE % _WORD


def starting_with(prefix: str, lowest: int, highest: int) -> ColumnElement[bool]:
    """A condition for the ids with this start, among the keys from `lowest` to `highest`."""
    prefix = prefix.strip().lower()
    if not re.fullmatch("[0-9a-f]{0,16}", prefix):
        return false()
    if not prefix:
        return true()
    heads = range(int(prefix[:8].ljust(8, "0"), 16), int(prefix[:8].ljust(8, "f"), 16) + 1)
    laps = range(lowest >> 32, (highest >> 32) + 1)
    if len(prefix) < 8 and len(heads) * len(laps) > _MOST_CANDIDATES:
        return (runs.c.key % _WORD * _FACTOR % _WORD).between(heads[0], heads[-1])
    keys = (lap << 32 | head * _INVERSE % _WORD for head in heads for lap in laps)
    return runs.c.key.in_([key for key in keys if id_of(key).startswith(prefix)])
