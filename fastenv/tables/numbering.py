"""Rows for a model that does not number its states: one for each reachable state, in the order found."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fastenv import backend
from fastenv.model import Finite, Model, Outcomes
from fastenv.model.rules import Row, Rules
from fastenv.progress import progress_bar
from fastenv.tables.reachable import Index, Search, slot_of

MOST_ROWS = 2**22
MOST_CELLS = 2**27


class _Numbered(NamedTuple):
    states: Index
    rules: Rules


_numbered: "weakref.WeakKeyDictionary[Model, Model]" = weakref.WeakKeyDictionary()


def finite(model: Model) -> Model:
    """The model itself if it is declared finite, or else the same rules with a row for each reachable state."""
    backend.rules(model)
    if model.finite is not None:
        return model
    if model not in _numbered:
        _numbered[model] = _number(model)
    return _numbered[model]


def _number(model: Model) -> Model:
    if model.outcomes is None:
        raise ValueError(f"{model.name} is not declared finite and does not declare its outcomes, which tables need")
    search = Search(model, max(1, min(MOST_ROWS, MOST_CELLS // model.num_actions)))
    with progress_bar(f"{model.name}: listing states", search.most_states, None) as report:
        for found in search.batches(f"too many for a table with {model.num_actions:,} actions; use a smaller domain"):
            report(found.stop - found.start)
    states, params = search.states.copy(), model.params
    name = model.name_state or (lambda _, state: " ".join(map(str, state)))
    return Model(
        name=model.name,
        state_width=model.state_width,
        state_dtype=model.state_dtype,
        action_names=model.action_names,
        observation_space=model.observation_space,
        params=_Numbered(Index(states, search.index.slots), backend.rules(model)),
        reset=_reset,
        step=_step,
        terminal=_terminal,
        legal=_legal,
        observe=_observe,
        player=_player,
        valid=_is_reachable,
        outcomes=Outcomes(
            per_step=model.outcomes.per_step,
            step_probability=_step_probability,
            per_reset=model.outcomes.per_reset,
            reset_probability=_reset_probability,
        ),
        finite=Finite(num_rows=len(states), row=_row, row_names=_Names(lambda state: name(params, state), states)),
        faults=model.faults,
        num_players=model.num_players,
        max_episode_steps=model.max_episode_steps,
        hyperparameters=model.hyperparameters,
        compiled=backend.compiles(model),
    )


class _Names(Sequence[str]):
    """Made when first asked for: training needs none."""

    def __init__(self, name: Callable[[Row], str], states: NDArray[Any]) -> None:
        self._name, self._states = name, states
        self._all: list[str] = []

    def __len__(self) -> int:
        return len(self._states)

    def __iter__(self) -> Iterator[str]:
        self._all = self._all or list(map(self._name, self._states))
        return iter(self._all)

    def __getitem__(self, row: Any) -> Any:
        return list(self)[row] if isinstance(row, slice) else self._name(self._states[row])


def _row(numbered: _Numbered, state: Row) -> int:
    return numbered.states.slots[slot_of(numbered.states, state)]


def _is_reachable(numbered: _Numbered, state: Row) -> bool:
    return _row(numbered, state) >= 0


def _reset(numbered: _Numbered, state: Row, outcome: int) -> None:
    numbered.rules.reset(numbered.rules.params, state, outcome)


def _step(numbered: _Numbered, state: Row, action: int, outcome: int) -> tuple[float, int]:
    return numbered.rules.step(numbered.rules.params, state, action, outcome)


def _terminal(numbered: _Numbered, state: Row) -> bool:
    return numbered.rules.terminal(numbered.rules.params, state)


def _legal(numbered: _Numbered, state: Row, mask: Row) -> None:
    numbered.rules.legal(numbered.rules.params, state, mask)


def _observe(numbered: _Numbered, state: Row, observation: Row) -> None:
    numbered.rules.observe(numbered.rules.params, state, observation)


def _player(numbered: _Numbered, state: Row) -> int:
    return numbered.rules.player(numbered.rules.params, state)


def _step_probability(numbered: _Numbered, state: Row, action: int, outcome: int) -> float:
    return numbered.rules.step_probability(numbered.rules.params, state, action, outcome)


def _reset_probability(numbered: _Numbered, outcome: int) -> float:
    return numbered.rules.reset_probability(numbered.rules.params, outcome)
