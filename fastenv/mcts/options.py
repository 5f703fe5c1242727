"""The options of a search over a model, and what they come to for one model."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend.threads import thread_count
from fastenv.mcts import rules
from fastenv.mcts.transforms import GUMBELS_TRANSFORM, PUCTS_TRANSFORM, QTransform
from fastenv.model import Model

Evaluator = Callable[[NDArray[Any]], tuple[Any, Any]]
RULES = ("uct", "puct", "gumbel")
_NEGLIGIBLE_WEIGHT = 0.01
_LONGEST_DEFAULT_ROLLOUT, _LONGEST_ROLLOUT = 1000, 10**6
_MOST_DEPTH = 2**24


class Options(NamedTuple):
    """The keyword arguments of `search` and `Searcher`. docs/search.md explains them."""

    rule: str | None = None
    evaluator: Evaluator | None = None
    gamma: float | None = None
    exploration: float | None = None
    rollout_steps: int | None = None
    max_depth: int | None = None
    temperature: float = 0.0
    pb_c_init: float = 1.25
    pb_c_base: float = 19652
    dirichlet_fraction: float = 0.0
    dirichlet_alpha: float = 0.3
    gumbel_scale: float = 1.0
    max_num_considered_actions: int = 16
    qtransform: QTransform | None = None
    threads: int | None = None
    progress: bool | None = None


class Settings:
    """Options that have been checked, with the defaults that depend on the model filled in."""

    def __init__(self, model: Model, given: dict[str, Any]) -> None:
        if unknown := [name for name in given if name not in Options._fields]:
            raise TypeError(f"search has no option {unknown[0]!r}: choose from {', '.join(Options._fields)}")
        if model.num_players > 2:
            raise ValueError(f"{model.name} has {model.num_players} players, and search is for one or two")
        self.options = options = Options(**given)
        self.evaluates, self._actions = options.evaluator is not None, model.num_actions
        if self.evaluates and not callable(options.evaluator):
            raise TypeError(f"evaluator must be a function from states to (priors, values), not {options.evaluator!r}")
        self.rule_name = _given(options.rule, "puct" if self.evaluates else "uct")
        self.gamma = checks.fraction("gamma", _given(options.gamma, model.hyperparameters.get("gamma", 1)))
        steps = _given(options.rollout_steps, _horizon(model, self.gamma))
        self.rollout_steps = checks.whole_number("rollout_steps", steps, 0, _LONGEST_ROLLOUT)
        self.max_depth = checks.whole_number("max_depth", _given(options.max_depth, _MOST_DEPTH), 1, _MOST_DEPTH)
        self.outcomes_vary = model.outcomes is None or model.outcomes.per_step > 1
        # With chance, the returns seen so far may lack the prize, and a gamble that began badly needs more tries.
        self._exploration = _given(options.exploration, math.sqrt(2 if self.outcomes_vary else 0.5))
        self.temperature = checks.real_number("temperature", options.temperature, 0)
        self.threads = thread_count(options.threads)
        self._refuse_mismatches()

    def rule(self, simulations: int, most_visits: int) -> rules.Rule:
        options = self.options
        if self.rule_name == "uct":
            return rules.uct(self._actions, most_visits, self._exploration)
        if self.rule_name == "puct":
            transform = _given(options.qtransform, PUCTS_TRANSFORM)
            return rules.puct(self._actions, most_visits, transform, options.pb_c_init, options.pb_c_base)
        transform = _given(options.qtransform, GUMBELS_TRANSFORM)
        return rules.gumbel(self._actions, simulations, transform, options.max_num_considered_actions)

    def _refuse_mismatches(self) -> None:
        rule, options = self.rule_name, self.options
        if rule not in RULES:
            raise ValueError(f"there is no rule {rule!r}: choose from {', '.join(RULES)}")
        if checks.fraction("dirichlet_fraction", options.dirichlet_fraction) and not (
            rule == "puct" and self.evaluates
        ):
            raise ValueError("Dirichlet noise is mixed into an evaluator's priors, under the rule puct")
        if rule == "uct" and options.qtransform is not None:
            raise ValueError("a qtransform is for the rules puct and gumbel: uct scales by the range of the returns")
        if rule == "gumbel" and self.temperature:
            raise ValueError("the rule gumbel takes no temperature: gumbel_scale sets how random its action is")


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


def _horizon(model: Model, gamma: float) -> int:
    """The steps after which a reward hardly counts."""
    longest = min(model.max_episode_steps or _LONGEST_DEFAULT_ROLLOUT, _LONGEST_DEFAULT_ROLLOUT)
    if gamma == 1:
        return longest
    return min(longest, math.ceil(math.log(_NEGLIGIBLE_WEIGHT, gamma))) if gamma else 1
