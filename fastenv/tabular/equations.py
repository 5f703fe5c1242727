"""Bellman's equations in the form that is cheapest to sweep: V(row) = max over choices of gain + Σ weight × V(other).

A choice's chance of staying put is solved for, not iterated, and its outcomes that lead to one row are one term.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.tabular.process import Process, row_in_pass

_TOLERANCE = 2e-15  # of a value's change in a sweep, relative to the terms that make it up
_ROW = np.dtype([("row", np.uint32), ("first_choice", np.uint32)])
_CHOICE = np.dtype([("gain", np.float64), ("magnitude", np.float64), ("first_term", np.uint64)])
Reals = NDArray[np.float64]


class Equations(NamedTuple):
    rows: NDArray[np.void]  # those that have a choice, and then one that marks the end
    choices: NDArray[np.void]  # likewise
    weight: Reals  # of each term
    other: NDArray[np.uint32]
    term_of: NDArray[np.int64]  # (rows,) the latest term that refers to each


def room_for(process: Process) -> Equations:
    rows, terms = len(process.allowed), len(process.reward)
    ends = np.empty(rows + 1, _ROW), np.empty(process.allowed.size + 1, _CHOICE)
    return Equations(*ends, np.empty(terms), np.empty(terms, np.uint32), np.empty(rows, np.int64))


def write(process: Process, gamma: float, out: Equations) -> int:
    """Returns the number of rows that have a choice."""
    (rows, actions), written, choices, terms = process.allowed.shape, 0, 0, 0
    for row in range(rows):
        out.term_of[row] = -1
    for row in range(rows):
        out.rows[written]["row"], out.rows[written]["first_choice"] = row, choices
        for action in range(actions):
            if process.allowed[row, action]:
                terms = _write_choice(process, gamma, row, row * actions + action, out, choices, terms)
                choices += 1
        written += int(choices > out.rows[written]["first_choice"])
    out.rows[written]["first_choice"], out.choices[choices]["first_term"] = choices, terms
    return written


def _write_choice(process: Process, gamma: float, row: int, source: int, out: Equations, index: int, first: int) -> int:
    gain, magnitude, leaves, terms = 0.0, 0.0, 1 - gamma, first
    for outcome in range(process.first[source], process.first[source + 1]):
        share, slot = process.probability[outcome], process.successor[outcome]
        gain, magnitude = gain + share * process.reward[outcome], magnitude + share * abs(process.reward[outcome])
        leaves += gamma * share * (slot != 2 * row)
        if share > 0 and not slot & 1 and slot != 2 * row:
            if out.term_of[slot >> 1] < first:
                out.term_of[slot >> 1], out.other[terms], out.weight[terms] = terms, slot >> 1, 0
                terms += 1
            out.weight[out.term_of[slot >> 1]] += gamma * share
    for term in range(first, terms):
        out.weight[term] /= leaves
    choice = out.choices[index]
    choice["gain"], choice["magnitude"] = gain / leaves if gain else 0.0, magnitude / leaves if leaves else 0.0
    choice["first_term"] = first
    return terms


def settle(equations: Equations, rows: int, values: Reals, first: int, last: int) -> float:
    """Gauss–Seidel sweeps. Returns the largest change in the last, or 0 once the values have settled."""
    largest = np.inf
    for sweep in range(first, last):
        largest = 0.0
        for position in range(rows):
            index = np.uint32(row_in_pass(position, rows, sweep))
            best, size = _best_choice(equations, index, values)
            if best > -np.inf:
                row = equations.rows[index]["row"]
                change, values[row] = abs(best - values[row]), best
                largest = max(largest, change if change > _TOLERANCE * size + 1e-300 else 0.0)
        if not largest:
            break
    return largest


def _best_choice(equations: Equations, index: np.uint32, values: Reals) -> tuple[float, float]:
    """Its value, and the size of the terms that make that up."""
    best, size, choices = -np.inf, 0.0, equations.choices
    for choice in range(equations.rows[index]["first_choice"], equations.rows[np.uint32(index + 1)]["first_choice"]):
        value, magnitude = choices[choice]["gain"], choices[choice]["magnitude"]
        for term in range(choices[choice]["first_term"], choices[np.uint32(choice + 1)]["first_term"]):
            later = equations.weight[term] * values[equations.other[term]]
            value, magnitude = value + later, magnitude + abs(later)
        best, size = (value, magnitude) if value > best else (best, size)
    return best, size
