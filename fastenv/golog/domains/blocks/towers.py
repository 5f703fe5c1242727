"""Arrangements of blocks: their names, towers as users write them, and random ones."""

import itertools
import math
import random
import re
import string
from collections.abc import Mapping, Sequence

TABLE = "table"

Towers = str | Sequence[str | Sequence[str]]
Supports = Mapping[str, str]  # what each block stands on


def block_names(count: int) -> list[str]:
    """a to z, then a2 to z2, and so on. Pairs of letters would spell keywords."""
    places = (divmod(number, len(string.ascii_lowercase)) for number in range(count))
    return [string.ascii_lowercase[letter] + (str(lap + 1) if lap else "") for lap, letter in places]


def supports_of(towers: Sequence[Sequence[str]]) -> Supports:
    return {block: below for tower in towers for below, block in itertools.pairwise([TABLE, *tower])}


def towers_of(supports: Supports) -> list[list[str]]:
    """Each from the bottom up. A block that does not rest on the table, as in a cycle, is left out."""
    above = {below: block for block, below in supports.items()}
    towers = [[block] for block, below in supports.items() if below == TABLE]
    for tower in towers:
        while tower[-1] in above:
            tower.append(above[tower[-1]])
    return towers


def read_towers(what: str, given: Towers, names: Sequence[str]) -> Supports:
    """From "a b, c", "ab, c", ["a b", "c"] or [["a", "b"], ["c"]]."""
    listed = given.split(",") if isinstance(given, str) else given
    if not isinstance(listed, Sequence) or not all(isinstance(tower, Sequence) for tower in listed):
        raise TypeError(f'{what} must be towers, each from the bottom up, such as "a b, c d", not {given!r}')
    towers = [re.findall(r"\S\d*", tower) if isinstance(tower, str) else tower for tower in listed]
    seen = set()
    for block in itertools.chain.from_iterable(towers):
        if block not in names:
            raise ValueError(
                f"{what} has {block!r}, but with blocks={len(names)} the names are {names[0]} to {names[-1]}. "
                'Towers are written like "a b, c d"'
            )
        if block in seen:
            raise ValueError(f"{what} has block {block} twice")
        seen.add(block)
    return supports_of(towers)


def random_supports(names: Sequence[str], chance: random.Random) -> Supports:
    """Every arrangement is equally likely. Of Python's draws, only `random()` stays the same across versions."""
    count = len(names)
    # The Lah numbers count the arrangements with 1, 2, ... towers.
    lah = [math.comb(count - 1, k - 1) * math.perm(count, count - k) for k in range(1, count + 1)]
    total, draw = sum(lah), chance.random()
    cuts = sum(so_far / total <= draw for so_far in itertools.accumulate(lah))
    order = sorted(names, key=lambda _: chance.random())
    gaps = sorted(range(1, count), key=lambda _: chance.random())[:cuts]
    return supports_of([order[low:high] for low, high in itertools.pairwise([0, *sorted(gaps), count])])
