"""Exact values by linear algebra, and the best ones by trying every policy."""

import itertools

import numpy as np


def matrices(mdp):
    """(rows, actions, rows) probabilities of going on, and (rows, actions) mean rewards."""
    onward, reward = np.zeros((mdp.rows, mdp.actions, mdp.rows)), np.zeros((mdp.rows, mdp.actions))
    for row, choices in enumerate(mdp.steps):
        for action, outcomes in choices.items():
            for outcome in outcomes:
                onward[row, action, outcome.row] += outcome.probability * (not outcome.terminal)
                reward[row, action] += outcome.probability * outcome.reward
    return onward, reward


def values_of(mdp, policy, gamma):
    """With γ = 1: −inf where an endless run of costs can follow, and +inf where any endless reward can."""
    onward, reward = matrices(mdp)
    onward, reward = np.einsum("sa,sat->st", policy, onward), (policy * reward).sum(axis=1)
    if gamma < 1:
        return np.linalg.solve(np.eye(mdp.rows) - gamma * onward, reward)
    reaches = np.linalg.matrix_power(np.eye(mdp.rows, dtype=bool) | (onward > 0), mdp.rows)
    taken = [[o for a in choices if policy[row, a] for o in choices[a]] for row, choices in enumerate(mdp.steps)]

    def can_meet(test):
        return reaches @ np.array([any(map(test, outcomes)) for outcomes in taken])

    recurrent = ~can_meet(lambda outcome: outcome.terminal) & (reaches <= reaches.T).all(axis=1)
    values, passing = np.zeros(mdp.rows), np.flatnonzero(~recurrent)
    values[passing] = np.linalg.solve(np.eye(len(passing)) - onward[np.ix_(passing, passing)], reward[passing])
    values[reaches @ (recurrent & can_meet(lambda outcome: outcome.reward < 0))] = -np.inf
    values[reaches @ (recurrent & can_meet(lambda outcome: outcome.reward > 0))] = np.inf
    return values


def best_values(mdp, gamma):
    policies = itertools.product(*mdp.steps)
    return np.max([values_of(mdp, np.eye(mdp.actions)[list(policy)], gamma) for policy in policies], axis=0)


def action_values(mdp, values, gamma):
    q = np.full((mdp.rows, mdp.actions), -np.inf)
    for row, choices in enumerate(mdp.steps):
        for action, outcomes in choices.items():
            q[row, action] = expectation(outcomes, values, gamma)
    return q


def expectation(outcomes, values, gamma=1):
    return sum(o.probability * (o.reward + (0 if o.terminal else gamma * values[o.row])) for o in outcomes)


def within_horizon(mdp, policy, gamma, horizon):
    """The values and action values of a policy, or of the best one for None."""
    values = np.zeros(mdp.rows)
    for _ in range(horizon):
        q = action_values(mdp, values, gamma)
        values = q.max(axis=1) if policy is None else (policy * np.where(mdp.legal, q, 0)).sum(axis=1)
    return values, q
