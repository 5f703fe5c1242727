"""Breadth-first search over the states that legal actions can reach, for a model that declares its outcomes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, checks
from fastenv.backend.scalars import bits_of
from fastenv.backend.threads import budgets
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.model.rules import RESET, Row, Rules

ABSENT = -1
MOST_STATES = 2**30
_FULL = -100


class TooManyStates(ValueError):
    """A search found more states than it may keep."""


class Index(NamedTuple):
    """States, and an open-addressed hash table of their numbers that is at most half full."""

    states: NDArray[Any]  # (room, width)
    slots: NDArray[np.int32]


class _Tree(NamedTuple):
    parent: NDArray[np.int32]  # (room,): the state from which each was first reached, or ABSENT
    action: NDArray[np.int32]
    found: NDArray[np.int64]  # (1,)
    mask: NDArray[np.int8]


class Search:
    """States are numbered in the order found, so none has a shorter path than one before it."""

    def __init__(self, model: Model, most_states: int, start: NDArray[Any] | None = None) -> None:
        if model.outcomes is None:
            raise ValueError(f"{model.name} does not declare its outcomes, so its states cannot be listed")
        self.model, self.most_states = model, checks.whole_number("the limit on states", most_states, 1, MOST_STATES)
        self.index = Index(np.zeros((0, model.state_width), model.state_dtype), np.zeros(0, np.int32))
        self._tree = _Tree(*np.zeros((2, 0), np.int32), np.zeros(1, np.int64), np.zeros(model.num_actions, np.int8))  # type: ignore[call-arg]
        self._grow()
        self._position = RESET
        if start is not None:
            self.index.states[0], self._tree.parent[0], self._tree.found[0], self._position = start, ABSENT, 1, 0
            backend.call(_rehash, self.index, 1)

    @property
    def states(self) -> NDArray[Any]:
        return self.index.states[: self._tree.found[0]]

    def path_to(self, number: int) -> list[int]:
        """The actions of a shortest path."""
        actions = []
        while self._tree.parent[number] != ABSENT:
            actions.append(int(self._tree.action[number]))
            number = self._tree.parent[number]
        return actions[::-1]

    def batches(self, advice: str) -> Iterator[slice]:
        """Search on, yielding the numbers of the states that each short stretch finds."""
        model, reported = self.model, 0
        expand = backend.bind(_expand, model, self.index, self._tree, 0, 0)
        for budget in budgets(16):
            stop = self._position + budget
            self._position, action, fault = expand(backend.rules(model), self.index, self._tree, self._position, stop)
            if len(self.states) > reported:
                yield slice(reported, reported := len(self.states))
            if reported > self.most_states:
                raise TooManyStates(f"{model.name} has more than {self.most_states:,} reachable states: {advice}")
            if fault == _FULL:
                self._grow()
            elif fault:
                taken = [*self.path_to(self._position), action] if self._position != RESET else []
                names = [model.action_names[each] for each in taken]
                raise contract.fault_error(
                    model,
                    fault,
                    f"after {', '.join(['...'] * (len(names) > 8) + names[-8:])}" if names else "at the start",
                )
            elif self._position == reported:
                return

    def _grow(self) -> None:
        old, tree = self.states, self._tree
        room = min(max(1024, 2 * len(old)), self.most_states + 1) + 1  # the last is scratch space
        size = room * (old.itemsize * old.shape[1] + 24)
        checks.require_memory(size, f"room for {room:,} states of {self.model.name}", "use a smaller domain")
        self.index = Index(np.zeros((room, old.shape[1]), old.dtype), np.empty(2 << (room - 1).bit_length(), np.int32))
        self.index.states[: len(old)] = old
        self._tree = tree._replace(parent=np.resize(tree.parent, room), action=np.resize(tree.action, room))
        backend.call(_rehash, self.index, len(old))


def slot_of(index: Index, state: Row) -> int:
    """The slot that holds the state's number, or the empty one that would."""
    mixed = 0
    for value in state:
        word = bits_of(value)
        mixed = random.bits_for(random.mix(word & random.WORD, mixed, word >> 32 & random.WORD), random.OUTCOME)
    slot = mixed * (len(index.slots) >> 1) >> 31
    while index.slots[slot] != ABSENT and not contract.same_row(index.states[index.slots[slot]], state):
        slot = slot + 1 & len(index.slots) - 1
    return slot


def _rehash(index: Index, count: int) -> None:
    contract.fill(index.slots, ABSENT)
    for number in range(count):
        index.slots[slot_of(index, index.states[number])] = number


def _expand(rules: Rules, index: Index, tree: _Tree, position: int, stop: int) -> tuple[int, int, int]:
    """Add the successors of the states up to `stop`. Returns the position, action and fault that it ends on."""
    if position == RESET:
        fault = _add_outcomes(rules, index, tree, ABSENT, RESET)
        if fault:
            return position, RESET, fault
        position = 0
    while position < min(stop, tree.found[0]):
        contract.write_mask(rules, index.states[position], tree.mask)
        for action in range(len(tree.mask)):
            fault = _add_outcomes(rules, index, tree, position, action) if tree.mask[action] else 0
            if fault:
                return position, action, fault
        position += 1
    return position, RESET, 0


def _add_outcomes(rules: Rules, index: Index, tree: _Tree, parent: int, action: int) -> int:
    state = index.states[max(parent, 0)]
    for outcome in range(contract.count_outcomes(rules, action)):
        if not contract.probability(rules, state, action, outcome) > 0:
            continue
        number = tree.found[0]
        if number == len(index.states) - 1:
            return _FULL
        fault = contract.write_outcome(rules, state, action, outcome, index.states[number])[1]
        if fault:
            return fault
        slot = slot_of(index, index.states[number])
        if index.slots[slot] == ABSENT:
            index.slots[slot], tree.parent[number], tree.action[number] = number, parent, action
            tree.found[0] = number + 1
    return 0
