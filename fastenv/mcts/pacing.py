"""How much work a kernel does in one call. The unit is a node passed, or a step of a rollout."""

from collections.abc import Iterator

from fastenv.backend import threads

SIMULATIONS_PER_THREAD = 2000  # below this, starting a thread costs more than it saves
# Units differ in cost, so the time that cheap ones took must not set the budget for dear ones without bound.
_FIRST_BUDGET, _LARGEST_BUDGET = 2**13, 2**18


def budgets() -> Iterator[int]:
    return threads.budgets(_FIRST_BUDGET, most=_LARGEST_BUDGET)
