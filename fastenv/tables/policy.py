"""The forms in which users give a policy, checked and made one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.tables.tabulation import Tabulation

_TOLERANCE = 1e-4  # wide enough for a softmax in float32


def policy_probabilities(table: Tabulation, policy: Any) -> NDArray[np.float64]:
    """(rows, actions) probabilities from None (uniform over legal actions), actions or probabilities.

    Rows with no live state are ignored, and come back as zeros.
    """
    rows, actions = table.legal.shape
    if policy is None:
        weights = table.legal.astype(np.float64)
    elif (given := checks.numbers("policy", policy)).shape == (rows,):
        chosen = checks.action_array("policy", np.where(table.live, given, 0), rows, actions)
        illegal = table.live & ~table.legal[np.arange(rows), chosen]
        checks.refuse_where(illegal, "policy", chosen, "that action is not legal there")
        weights = (chosen[:, None] == np.arange(actions)) * table.live[:, None].astype(np.float64)
    elif given.shape == (rows, actions):
        weights = checks.fractions("policy", np.where(table.live[:, None], given, 0))
        checks.refuse_where((weights > 0) & ~table.legal, "policy", weights, "that action is not legal there")
        totals = weights.sum(axis=1)
        checks.refuse_where(table.live & (abs(totals - 1) > _TOLERANCE), "the sum of policy", totals, "it must be 1")
    else:
        raise ValueError(
            f"policy must have shape ({rows},), an action for each row, or ({rows}, {actions}), "
            f"the probability of each action; not {given.shape}"
        )
    return weights / np.where(table.live, weights.sum(axis=1), 1)[:, None]
