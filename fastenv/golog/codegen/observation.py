"""Every fluent, one-hot: where each goes, and the tables and the function that write them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.bit_fields import field
from fastenv.golog import limits
from fastenv.golog.codegen.layout import WORD, Layout
from fastenv.golog.errors import within
from fastenv.golog.ir.domain import Fluent

_FEWEST_IN_A_RUN = 8


class Observed(NamedTuple):
    always_on: NDArray[np.uint32]  # the places of the values of fluents that are not stored
    runs: NDArray[np.uint32]  # (n, 3), of two-valued fluents side by side in a word: position, place and count
    others: NDArray[np.uint32]  # (n, 4): position, mask, place, and how many values are observed


def observation_shape(fluents: Sequence[Fluent], row_per_fluent: bool) -> tuple[int, ...]:
    sizes = [fluent.observed for fluent in fluents]
    shape = (len(sizes), max(sizes, default=0)) if row_per_fluent else (sum(sizes),)
    within(int(np.prod(shape)), limits.OBSERVATION, "elements in a one-hot observation", advice="Use smaller domains.")
    return shape


def observation_places(fluents: Sequence[Fluent], row_per_fluent: bool) -> list[int]:
    """Where each fluent's one-hot code starts in the flattened observation."""
    sizes = [fluent.observed for fluent in fluents]
    return np.cumsum([0, *([max(sizes, default=0)] * len(sizes) if row_per_fluent else sizes)]).tolist()[:-1]


def observed(layout: Layout, row_per_fluent: bool) -> Observed:
    fluents, positions = layout.fluents, layout.positions
    places = observation_places(fluents, row_per_fluent)
    static = [n for n, fluent in enumerate(fluents) if n not in positions and fluent.initial < fluent.observed]
    bits = {n for n in positions if len(fluents[n].values) == fluents[n].observed == 2}
    groups: list[list[int]] = []
    for n in sorted(positions):
        follows = {n - 1, n} <= bits and (positions[n] - positions[n - 1], places[n] - places[n - 1]) == (1, 2)
        if not (follows and positions[n] % WORD):
            groups.append([])
        groups[-1].append(n)
    runs = [group for group in groups if len(group) >= _FEWEST_IN_A_RUN]
    others = [n for group in groups if len(group) < _FEWEST_IN_A_RUN for n in group]
    return Observed(
        np.array([places[n] + fluents[n].initial for n in static], np.uint32),
        np.array([(positions[run[0]], places[run[0]], len(run)) for run in runs], np.uint32).reshape(-1, 3),
        np.array([(positions[n], layout.mask(n), places[n], fluents[n].observed) for n in others], np.uint32).reshape(
            -1, 4
        ),
    )


def write_observation(tables: Observed, state: NDArray[np.uint32], observation: NDArray[np.int32]) -> None:
    for place in tables.always_on:
        observation[place] = 1
    for run in range(len(tables.runs)):
        bits, first = np.uint32(field(state, int(tables.runs[run, 0]), 2**WORD - 1)), int(tables.runs[run, 1])
        for index in range(int(tables.runs[run, 2])):  # both are written, so that LLVM can vectorise it
            bit = np.int32(bits >> np.uint32(index) & 1)
            observation[np.uint64(first + 2 * index)], observation[np.uint64(first + 2 * index + 1)] = 1 - bit, bit
    for other in range(len(tables.others)):
        code = field(state, int(tables.others[other, 0]), int(tables.others[other, 1]))
        if code < tables.others[other, 3]:
            observation[np.uint64(int(tables.others[other, 2]) + code)] = 1
