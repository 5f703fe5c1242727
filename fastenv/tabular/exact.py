"""Exact values: of the best policy, of any policy, and of the greedy policies of Q tables."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastenv import checks
from fastenv.backend.threads import thread_count
from fastenv.model import Model
from fastenv.model.random import MAX_STEPS
from fastenv.progress import progress_bar
from fastenv.tables import Tabulation, policy_probabilities, tabulate
from fastenv.tabular import bellman
from fastenv.tabular.settings import DEFAULTS
from fastenv.tabular.start_values import start_values

_CELLS_AT_ONCE = 2**22
_TIE = 1e-12  # relative


@dataclasses.dataclass(frozen=True, eq=False)
class Values:
    """Expected returns. A row with no live state has 0, and an illegal action −inf."""

    values: NDArray[np.float64]  # (rows,)
    q: NDArray[np.float64]  # (rows, actions)
    start_value: float  # of a reset
    gamma: float


@dataclasses.dataclass(frozen=True, eq=False)
class Solution(Values):
    policy: NDArray[np.int64]  # (rows,); with a horizon, the best first action


def solve(model: Model, gamma: float | None = None, *, horizon: int | None = None) -> Solution:
    """The optimal values, with no time limit unless `horizon` is a number of steps. γ defaults to the model's."""
    table, gamma = single_player_table(model), _gamma(model, gamma)
    values, q = bellman.backed_up(table, None, gamma, _horizon(horizon))
    top = q.max(axis=1, keepdims=True)
    if gamma == 1 and horizon is None:
        margin = _TIE * bellman.largest_term(table.transitions.reward, values)
        policy = bellman.heading_for_the_end(table, table.legal & (q >= top - margin), values)
    else:
        policy = (table.legal & (q >= top - _TIE * abs(top))).argmax(axis=1)
    return Solution(values, q, bellman.start_value(table, values), gamma, policy)


def evaluate(model: Model, policy: Any = None, gamma: float | None = None, *, horizon: int | None = None) -> Values:
    """The values of a policy: None (uniform), (rows,) actions or (rows, actions) probabilities.

    With `gamma=1` and the time limit as `horizon`, `start_value` is the mean return that `rollout` estimates.
    """
    table, gamma = single_player_table(model), _gamma(model, gamma)
    values, q = bellman.backed_up(table, policy_probabilities(table, policy), gamma, _horizon(horizon))
    return Values(values, q, bellman.start_value(table, values), gamma)


def greedy_policy(model: Model, q: ArrayLike) -> NDArray[np.float64]:
    """(rows, actions) probabilities that share each row equally among its best legal actions."""
    table = single_player_table(model)
    checked_q(table, q)  # its float32 copy would tie values that differ
    return _shared_equally(_best_actions(table, np.asarray(q)))


def greedy_values(
    model: Model,
    q: ArrayLike,
    gamma: ArrayLike | None = None,
    *,
    threads: int | None = None,
    progress: bool | None = None,
) -> NDArray[np.float64]:
    """(agents,) the value of a reset under the greedy policy of each table. NaN for a table that overflowed."""
    table, tables = single_player_table(model), checks.numbers("q", q)
    if tables.shape[1:] != table.legal.shape:
        raise ValueError(f"q must have shape (agents, {len(table.legal)}, {model.num_actions}), not {tables.shape}")
    gammas = checks.fractions("gamma", _gamma(model, None) if gamma is None else gamma)
    if gammas.shape not in ((), (len(tables),)):
        raise ValueError(f"gamma must be one number, or one for each of {len(tables):,} tables, not {gammas.shape}")
    threads = thread_count(threads)
    values, gammas = np.full(len(tables), np.nan), np.broadcast_to(gammas, len(tables))
    sound, stride = np.flatnonzero(~diverged(table, tables)), max(1, _CELLS_AT_ONCE // table.legal.size)
    with progress_bar(f"{model.name}: exact values", len(sound), progress) as report:
        for chosen in np.split(sound, range(stride, len(sound), stride)) if len(sound) else ():
            best = _best_actions(table, tables[chosen])
            # Many agents end up with the same policy, which is evaluated once.
            keys = np.hstack([np.packbits(best.reshape(len(best), -1), axis=1), gammas[chosen, None].view(np.uint8)])
            _, first, which = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
            report(len(chosen) - len(first))
            distinct = _shared_equally(best[first]), gammas[chosen[first]]
            values[chosen] = start_values(table, *distinct, threads, report)[which]
    return values


def single_player_table(model: Model) -> Tabulation:
    table = tabulate(model)
    if model.num_players > 1:
        raise ValueError(f"{model.name} has {model.num_players} players, and tabular methods are for one")
    return table


def checked_q(table: Tabulation, q: ArrayLike, agents: int | None = None) -> NDArray[np.float32]:
    """A table, or one for each agent, with −inf for illegal actions and 0 in rows with no live state."""
    given, shape = checks.numbers("q", q), table.legal.shape
    shapes = [shape] if agents is None else [(), shape, (agents, *shape)]
    if given.shape not in shapes:
        raise ValueError(f"q must have shape {' or '.join(str(each) for each in shapes if each)}, not {given.shape}")
    with np.errstate(over="ignore"):
        values = np.where(table.legal, given, 0).astype(np.float32, copy=False)
    checks.refuse_where(~np.isfinite(values), "q", values, "the value of a legal action must be a finite float32")
    values[..., ~table.legal & table.live[:, None]] = -np.inf
    return values


def diverged(table: Tabulation, q: NDArray[Any]) -> NDArray[np.bool_]:
    """(agents,) whether a legal action's value is not finite."""
    stride = max(1, _CELLS_AT_ONCE // table.legal.size)
    parts = (q[first : first + stride] for first in range(0, max(len(q), 1), stride))
    return np.concatenate([(~np.isfinite(part) & table.legal).any(axis=(1, 2)) for part in parts])


def _best_actions(table: Tabulation, q: NDArray[Any]) -> NDArray[np.bool_]:
    legal_values = np.where(table.legal, q, -np.inf)
    return table.legal & (legal_values == legal_values.max(axis=-1, keepdims=True))


def _shared_equally(actions: NDArray[np.bool_]) -> NDArray[np.float64]:
    return actions / np.maximum(actions.sum(axis=-1, keepdims=True), 1)


def _gamma(model: Model, gamma: float | None) -> float:
    return checks.fraction("gamma", model.hyperparameters.get("gamma", DEFAULTS["gamma"]) if gamma is None else gamma)


def _horizon(horizon: int | None) -> int | None:
    return None if horizon is None else checks.whole_number("horizon", horizon, 1, MAX_STEPS)
