"""GologGym's classes for describing a domain."""

import copy
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from fastenv.golog.errors import GologError, nearest

_SEQUENCES = (list, tuple, range)


class GologFluent:
    def __init__(self, domain: Sequence[Any], value: Any) -> None:
        self.domain = domain
        self.value = value

    def set_value(self, value: Any) -> None:
        """A value outside the domain is ignored, which clamps a counter.

        Of equal values such as 1, True and np.int64(1), the fluent holds its domain's own, as a compiled model does.
        """
        domain = self.domain if isinstance(self.domain, _SEQUENCES) else list(self.domain)
        try:
            own = domain[domain.index(value)]
        except ValueError:
            if value in domain:  # raises too, if it was the comparison that failed
                raise
        else:
            self.value = own if own.__hash__ else value

    def __len__(self) -> int:
        return len(self.domain)

    def __repr__(self) -> str:
        return str(self.value)


class GologAction:
    """`precondition(state, *arguments)` and `effect(state, *arguments)`. A domain is a symbol's name, or a list."""

    def __init__(
        self, name: str, precondition: Callable[..., Any], effect: Callable[..., Any], arg_domains: Sequence[Any] = ()
    ) -> None:
        self.name = name
        self.precondition = precondition
        self.effect = effect
        self.arg_domains = arg_domains

    def domains(self, state: "GologState") -> list[list[Any]]:
        """The values of each argument."""
        if isinstance(self.arg_domains, str):
            raise TypeError(f"arg_domains of {self.name} must be a list, such as [{self.arg_domains!r}]")
        for name in self.arg_domains:
            if not isinstance(name, Collection):
                raise TypeError(f"a domain of {self.name} must be a symbol's name or a list of values, not {name!r}")
            if isinstance(name, str) and name not in state.symbols:
                advice = nearest(name, map(str, state.symbols), "Add it with add_symbol.")
                raise GologError(f"action {self.name} ranges over the unknown symbol {name!r}", advice=advice)
        return [list(state.symbols[each] if isinstance(each, str) else each) for each in self.arg_domains]

    def generate_valid_args(self, state: "GologState") -> list[tuple[Any, ...]]:
        """Every combination of arguments, legal or not."""
        return list(itertools.product(*self.domains(state)))


class GologState:
    """States compare and hash by the values of their fluents."""

    def __init__(self) -> None:
        self.symbols: dict[str, Sequence[Any]] = {}
        self.fluents: dict[str, GologFluent] = {}
        self.actions: list[GologAction] = []

    def add_symbol(self, symbol: str, domain: Sequence[Any]) -> None:
        if not isinstance(domain, Collection):
            raise TypeError(f"the symbol {symbol} must be a list of values, not {domain!r}")
        self.symbols[symbol] = domain

    def add_fluent(self, fluent: str, domain: Sequence[Any], initial_value: Any) -> None:
        if isinstance(domain, str):
            raise GologError(
                f"the domain of {fluent} is a string", advice=f"Give the values: state.symbols[{domain!r}]."
            )
        if not isinstance(domain, Collection):
            raise TypeError(f"the domain of {fluent} must be a list of values, not {domain!r}")
        self.fluents[fluent] = GologFluent(domain, initial_value)
        self.fluents[fluent].set_value(initial_value)

    def add_action(self, action: GologAction) -> None:
        self.actions.append(action)

    def execute_action(self, action_index: int, *args: Any) -> bool:
        """Run the effect if the precondition holds, and say whether it did."""
        action = self.actions[action_index]
        if not action.precondition(self, *args):
            return False
        action.effect(self, *args)
        return True

    def __eq__(self, other: object) -> bool:
        return self._values() == other._values() if isinstance(other, GologState) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self._values().items()))

    def __deepcopy__(self, memo: dict[int, Any]) -> "GologState":
        """Searches copy states by the thousand, so the fluents' domains and the actions are shared."""
        twin = memo[id(self)] = copy.copy(self)
        twin.symbols = memo[id(self.symbols)] = {name: copy.copy(domain) for name, domain in self.symbols.items()}
        twin.actions = list(self.actions)
        twin.fluents = memo[id(self.fluents)] = {name: _copied(fluent, memo) for name, fluent in self.fluents.items()}
        for name, attribute in vars(self).items():
            if name not in ("fluents", "symbols", "actions"):
                setattr(twin, name, copy.deepcopy(attribute, memo))
        return twin

    def _values(self) -> dict[str, Any]:
        return {name: fluent.value for name, fluent in self.fluents.items()}


def _copied(fluent: GologFluent, memo: dict[int, Any]) -> GologFluent:
    if type(fluent) is GologFluent and fluent.value.__hash__ and len(vars(fluent)) == 2:
        return memo.setdefault(id(fluent), GologFluent(fluent.domain, fluent.value))
    return copy.deepcopy(fluent, memo)
