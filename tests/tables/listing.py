"""A model's tables as an `Mdp`, to compare with rules written by hand."""

import numpy as np

from fastenv.tables import tabulate
from tests.mdps import Mdp, Outcome


def as_mdp(model):
    table = tabulate(model)
    first, *columns = (part.tolist() for part in table.transitions)
    outcomes = [Outcome(share, slot // 2, reward, slot % 2 == 1) for share, slot, reward in zip(*columns, strict=True)]

    def of(source):
        return outcomes[first[source] : first[source + 1]]

    steps = [
        {action: of(row * model.num_actions + action) for action in np.flatnonzero(legal).tolist()}
        for row, legal in enumerate(table.legal)
    ]
    return Mdp(model.num_actions, of(table.reset_source), steps, model.max_episode_steps)


def assert_same_mdp(found, expected):
    def rounded(outcomes):
        return [outcome._replace(probability=round(outcome.probability, 12)) for outcome in outcomes]

    assert (found.actions, found.limit) == (expected.actions, expected.limit)
    assert rounded(found.starts) == rounded(expected.starts)
    for row, choices in zip(found.steps, expected.steps, strict=True):
        assert {a: rounded(each) for a, each in row.items()} == {a: rounded(each) for a, each in choices.items()}
