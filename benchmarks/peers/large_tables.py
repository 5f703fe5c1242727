"""Kernels over a model's transitions, as a Numba user would write them by hand. They check nothing."""

import numba
import numpy as np

from benchmarks.peers.fused_ridge import _bits, fused
from fastenv.tables import tabulate


def padded(model):
    """(cells, most outcomes) probabilities, successors and rewards. A successor is twice the row, plus 1 at an end."""
    table = tabulate(model)
    first, counts = table.transitions.first[:-2], np.diff(table.transitions.first)[:-1]
    places = np.arange(counts.max())
    entries = np.minimum(first[:, None] + places, len(table.transitions.reward) - 1)
    _, probability, successor, reward = table.transitions
    return probability[entries] * (places < counts[:, None]), successor[entries].astype(np.int32), reward[entries]


@numba.njit(error_model="numpy")
def value_iteration(probability, successor, reward, actions, gamma, values):
    """In place, forwards and backwards in turn, until no value moves by more than its last few bits."""
    sweeps, moved = 0, True
    while moved:
        sweeps, moved = sweeps + 1, False
        for position in range(len(values)):
            row, best = position if sweeps & 1 else len(values) - 1 - position, -np.inf
            for cell in range(row * actions, (row + 1) * actions):
                value = 0.0
                for outcome in range(probability.shape[1]):
                    slot = np.uint32(successor[cell, outcome])
                    later = 0.0 if slot & 1 else values[slot >> 1]
                    value += probability[cell, outcome] * (reward[cell, outcome] + gamma * later)
                best = max(best, value)
            moved |= abs(best - values[row]) > 2e-15 * abs(best)
            values[row] = best


@fused
def grid_q_learning(q, side, episodes, epsilon, alpha, gamma):
    """One agent on `large_grid`, with its rules fused in. Returns the number of steps taken."""
    counter = 0
    for _ in range(episodes):
        x = y = side // 2
        for _ in range(200):
            counter += 1
            first, second = _bits(counter)
            row, action = x * side + y, first & 3
            if first >= epsilon * 2**32:
                for turn in range(1, 4):  # starting from a random action breaks ties
                    other = first + turn & 3
                    action = other if q[row, other] > q[row, action] else action
            heading = action + (second < 0.1 * 2**32) & 3
            x, y = x + (heading == 0) - (heading == 2), y + (heading == 1) - (heading == 3)
            to, over = x * side + y, (min(x, y) == 0) | (max(x, y) == side - 1)
            best = max(max(q[to, 0], q[to, 1]), max(q[to, 2], q[to, 3]))
            reward = 100.0 if x == side - 1 else -1.0
            q[row, action] += alpha * (reward + gamma * best * (not over) - q[row, action])
            if over:
                break
    return counter


class TaxiEnvs:
    """Gymnasium's Taxi from its table, with masks. It reuses its arrays."""

    def __init__(self, taxi, count):
        moves = np.array([[taxi.P[state][action][0][1:] for action in range(6)] for state in range(500)])
        masks = np.array([taxi.action_mask(state) for state in range(500)])
        self.tables = moves.reshape(-1, 3).astype(np.int16), masks, np.flatnonzero(taxi.initial_state_distrib)
        self.ages, self.counter = np.zeros(count, np.int32), 0
        flags = np.ones((2, count), bool)
        self.results = np.zeros(count, np.int32), np.zeros(count, np.float32), *flags, np.zeros((count, 6), np.int8)

    def reset(self):
        self.results[2][:] = True

    def step(self, actions):
        self.counter += len(actions)
        _taxi_step(*self.tables, self.ages, self.counter, actions, *self.results)
        return self.results


@fused
def _taxi_step(moves, masks, starts, ages, counter, actions, states, rewards, terminated, truncated, shown):
    for index in range(len(actions)):
        if terminated[index] | truncated[index]:
            state, reward, over, age = starts[_bits(counter + index)[0] * len(starts) >> 32], 0, 0, 0
        else:
            cell = np.uint32(6 * states[index] + actions[index])
            state, reward, over, age = moves[cell, 0], moves[cell, 1], moves[cell, 2], ages[index] + 1
        states[index], rewards[index], ages[index] = state, reward, age
        terminated[index], truncated[index] = over, age >= 200
        for action in range(6):
            shown[index, action] = masks[np.uint32(state), action]
