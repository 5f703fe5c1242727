"""A model's functions, each checked on its own at every call."""

import dis
import inspect
import itertools
import numbers
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from fastenv.conformance.watching import Fenced, Mistake, watched_chance, without_jit
from fastenv.model import Model, ModelFault, random
from fastenv.model.compile_errors import is_users, quoted_line
from fastenv.model.rules import Rules, rules_of

# Each function's arguments after `params`, the one that it writes, and what it returns.
_CONTRACT = {
    "reset": (("state", "chance"), "state", None),
    "step": (("state", "action", "chance"), "state", tuple),
    "terminal": (("state",), None, bool),
    "legal": (("state", "mask"), "mask", None),
    "observe": (("state", "observation"), "observation", None),
    "player": (("state",), None, int),
    "valid": (("state",), None, bool),
    "row": (("state",), None, int),
    "reset_probability": (("outcome",), None, float),
    "step_probability": (("state", "action", "outcome"), None, float),
}
_KINDS: dict[Any, tuple[Any, str]] = {
    bool: (numbers.Integral | np.bool_, "True or False"),
    int: (numbers.Integral | np.bool_, "an integer"),
    float: (numbers.Real | np.bool_, "a number"),
}
_ADVICE: dict[type, str] = {
    IndexError: ". Compiled code checks no index",
    OverflowError: ". A model must run as plain Python too, so widen an element first, as in int(state[0])",
}
IMPURE = "A model may depend only on params, the state and chance: draw with fastenv.model.random, not np.random"


def guarded_rules(model: Model) -> Rules:
    rules, seen = rules_of(model, lambda function: function, int), dict[Any, Any]()
    guards: Any = {name: Guard(model, name, without_jit(getattr(rules, name), seen)) for name in _CONTRACT}
    return rules._replace(**guards)


def _shown(value: Any, write: Callable[[Any], str]) -> str:
    """With 1.0 for np.float64(1.0), as in the user's own code."""
    with np.printoptions(legacy="1.25"):
        return write(value)


class Guard:
    def __init__(self, model: Model, name: str, function: Callable[..., Any]) -> None:
        self.model, self.name, self.function = model, name, function
        self.arguments, self.writes, self.returns = _CONTRACT[name]
        self.has_written = False
        code = getattr(function, "__code__", None)
        self.place = (code.co_filename, code.co_firstlineno) if code and is_users(code.co_filename) else None
        try:
            inspect.signature(function).bind("params", *self.arguments)
        except TypeError:
            given = ", ".join(inspect.signature(function).parameters)
            raise self.error(f"must take (params, {', '.join(self.arguments)}), but takes ({given})") from None

    def __call__(self, params: Any, *values: Any) -> Any:
        given = dict(zip(self.arguments, values, strict=True))
        (result, written), (again, written_again) = self._once(params, given), self._once(params, given)
        if repr(result) != repr(again) or written.tobytes() != written_again.tobytes():
            first, second = (result, again) if repr(result) != repr(again) else (written, written_again)
            both = f"{_shown(first, str)} and then {_shown(second, str)}"
            raise self.error(f"is not pure: the same arguments gave {both}. {IMPURE}", given)
        if self.writes:
            self.has_written |= written.tobytes() != given[self.writes].tobytes()
            given[self.writes][:] = written
        return result

    def require_no_lost_write(self) -> None:
        """A function that assigns to the name of its array, and has never changed the array itself."""
        code = getattr(self.function, "__code__", None)
        if self.has_written or not self.writes or code is None or code.co_argcount <= len(self.arguments):
            return
        name = code.co_varnames[1 + self.arguments.index(self.writes)]
        for before, each in itertools.pairwise(dis.get_instructions(code)):
            stored = each.argval[0] if isinstance(each.argval, tuple) and each.argval else each.argval
            if each.opname.startswith("STORE_FAST") and stored == name and not before.argrepr.endswith("="):
                problem = f"assigns to the name {name}, which leaves the {self.writes} as it was: write {name}[:] = ..."
                raise self.error(problem, place=(code.co_filename, each.positions and each.positions.lineno))

    def error(self, problem: str, given: dict[str, Any] | None = None, place: Any = None) -> ModelFault:
        """`place` is a file and a line, by default where the function begins."""
        shown = [f"state {given['state']}"] if given and "state" in given and self.name != "reset" else []
        if given and "action" in given:
            shown.append(f"action {given['action']} ({self.model.action_names[given['action']]})")
        file, line = place or self.place or ("", 0)
        where = f"{file}, line {line}: " * bool(file)
        found = f". Found with {' and '.join(shown)}" * bool(shown)
        return ModelFault(f"{self.model.name}: {where}{self.name} {problem}{found}.{quoted_line(file, line)}")

    def _once(self, params: Any, given: dict[str, Any]) -> tuple[Any, Any]:
        rows = {
            name: Fenced(value, name, name == self.writes)
            for name, value in given.items()
            if isinstance(value, np.ndarray)
        }
        values = [rows[name].watched if name in rows else watched_chance(value) for name, value in given.items()]
        try:
            result = self.function(params, *values)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
            place = (frames[-1].filename, frames[-1].lineno) if frames else None
            raise self.error(self._explained(error, given), given, place) from None
        for name, row in rows.items():
            if row.breached:
                raise self.error(f"writes past the {name}, in a compiled helper", given)
        if expectation := self._unmet(result):
            raise self.error(f"returned {_shown(result, repr):.60}, but must {expectation}", given)
        return result, rows[self.writes].plain if self.writes else np.zeros(0)

    def _explained(self, error: Exception, given: dict[str, Any]) -> str:
        if isinstance(error, Mistake):
            return str(error)
        if "read-only" in str(error):
            return "changes an array that it may only read. Params never change, and only reset and step write a state"
        if isinstance(error, AttributeError) and error.name == random.Key._fields[0] and self.model.outcomes:
            return "draws from chance, but a model that declares its outcomes gets the number of an outcome there"
        return f"raised {type(error).__name__}: {error}{_ADVICE.get(type(error), '')}"

    def _unmet(self, result: Any) -> str | None:
        if self.returns is None:
            return None if result is None else f"write into the {self.writes} it is given, and return nothing"
        if self.returns is tuple:
            is_pair = isinstance(result, tuple) and len(result) == 2
            if not (is_pair and isinstance(result[0], _KINDS[float][0]) and isinstance(result[1], _KINDS[int][0])):
                return "change the state in place, and return (reward, fault), such as (1.0, 0)"
            if isinstance(result[1], bool | np.bool_):
                return "return (reward, fault), with an integer fault: it is terminal that ends an episode"
            known = 0 <= int(result[1]) <= len(self.model.faults)
            return None if known else f"return fault 0, or the number of one of its {len(self.model.faults)} faults"
        kinds, wanted = _KINDS[self.returns]
        return None if isinstance(result, kinds) else f"return {wanted}"
