"""Compiling a model, and checking that its machine code does what its Python did."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.conformance.exploring import Explorer
from fastenv.inlining.constants import uncompilable
from fastenv.model import rules as contract
from fastenv.model.rules import RESET, Rules

_TOLERANCE = 1e-4  # plain Python keeps float32 arithmetic in float32, where Numba widens it
_WHY = (
    "Compiled integers have 64 bits, where NumPy's keep their array's width and Python's never overflow. "
    "Or a global has changed since the model's first use: make the model again"
)


class _Views(NamedTuple):
    state: NDArray[Any]
    terminal: NDArray[np.bool_]
    player: NDArray[np.int64]
    row: NDArray[np.int64]
    mask: NDArray[np.int8]
    observation: NDArray[Any]


class _Moves(NamedTuple):
    state: NDArray[Any]
    action: NDArray[np.int64]
    key: NDArray[np.int64]  # (n, 2)
    step: NDArray[np.int64]
    reward: NDArray[np.float64]
    fault: NDArray[np.int64]
    successor: NDArray[Any]


def require_same_when_compiled(explorer: Explorer) -> None:
    model, guards = explorer.model, explorer.rules
    views = _Views(*map(np.array, zip(*explorer.views.values(), strict=True)))
    moves = _Moves(*map(np.array, zip(*explorer.moves, strict=True)))
    views_again, moves_again = _Views(*map(np.copy, views)), _Moves(*map(np.copy, moves))
    valid = np.zeros(len(views.state), np.bool_)
    arguments = backend.rules(model), views_again, moves_again, valid
    try:
        replay = backend.specialise(_replay, *arguments)
    except Exception as error:  # Numba lets errors of any class out of its passes
        raise uncompilable(model, error) from None
    replay(*arguments)
    for field in ("fault", "reward", "successor"):
        if difference := _difference(
            getattr(moves, field), getattr(moves_again, field), moves.fault * (field != "fault")
        ):
            move = explorer.moves[difference[0]]
            guard, given = (guards.reset, None) if move.action == RESET else (guards.step, move._asdict())
            raise guard.error(f"gives the {field} {difference[1]}", given)
    names = "terminal", "player", "row", "legal", "observe", "valid"
    for name, plain, compiled in zip(names, [*views[1:], np.ones_like(valid)], [*views_again[1:], valid], strict=True):
        if difference := _difference(plain, compiled, 0):
            raise getattr(guards, name).error(f"gives {difference[1]}", {"state": views.state[difference[0]]})


def _difference(plain: NDArray[Any], compiled: NDArray[Any], excused: Any) -> tuple[int, str] | None:
    same = np.isclose(plain, compiled, _TOLERANCE, _TOLERANCE) if plain.dtype.kind == "f" else plain == compiled
    for index in np.flatnonzero(~same.reshape(len(same), -1).all(axis=1) & (excused == 0)).tolist():
        return index, f"{plain[index]} as plain Python, but {compiled[index]} when compiled. {_WHY}"
    return None


def _replay(rules: Rules, views: _Views, moves: _Moves, valid: NDArray[np.bool_]) -> None:
    for index in range(len(valid)):
        state = views.state[index]
        valid[index], views.terminal[index] = rules.valid(rules.params, state), rules.terminal(rules.params, state)
        views.player[index], views.row[index] = rules.player(rules.params, state), rules.row(rules.params, state)
        contract.write_mask(rules, state, views.mask[index])
        contract.write_observation(rules, state, views.observation[index])
    for index in range(len(moves.state)):
        state, action, low, high = moves.successor[index], moves.action[index], moves.key[index, 0], moves.key[index, 1]
        contract.copy_row(moves.state[index], state)
        if action == RESET:
            moves.fault[index] = contract.start(rules, state, low, high)
        else:
            moves.reward[index], moves.fault[index] = contract.advance(
                rules, state, action, low, high, moves.step[index]
            )
