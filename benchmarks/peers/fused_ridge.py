"""The tutorial's rules, fused by hand into Numba loops, with constants for parameters and a counter-based generator."""

import numba
import numpy as np

RISE, ADVANCE = np.array([1, -1, 0, 0]), np.array([0, 0, -1, 1])
GUST, LIMIT = int(0.2 * 2**32), 100
fused = numba.njit(error_model="numpy", nogil=True)


@fused
def _bits(counter):
    """SplitMix64: two 32-bit draws."""
    word = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    word ^= word >> np.uint64(31)
    return np.int64(word >> np.uint64(32)), np.int64(word & np.uint64(0xFFFFFFFF))


@fused
def _move(height, distance, action, bits):
    height, distance = min(max(height + RISE[action] - (bits < GUST), 0), 4), max(distance + ADVANCE[action], 0)
    return height, distance, 1.0 * ((height > 0) & (distance == 7)), (height == 0) | (distance == 7)


@fused
def rollout(returns, lengths):
    counter = 0
    for episode in range(len(returns)):
        height, distance, earned, steps, over = 1, 0, 0.0, 0, False
        while not over and steps < LIMIT:
            counter += 1
            first, second = _bits(counter)
            height, distance, reward, over = _move(height, distance, first >> 30, second)
            earned, steps = earned + reward, steps + 1
        returns[episode], lengths[episode] = earned, steps
    return counter


@fused
def _step(states, ages, ended, counter, actions, observations, rewards, terminated, truncated):
    for index in range(len(actions)):
        if ended[index]:
            height, distance, reward, over, age = 1, 0, 0.0, False, 0
        else:
            bits, age = _bits(counter + index)[0], ages[index] + 1
            height, distance, reward, over = _move(states[index, 0], states[index, 1], actions[index], bits)
        states[index, 0], states[index, 1], ages[index], ended[index] = height, distance, age, over or age >= LIMIT
        observations[index], rewards[index] = 8 * height + distance, reward
        terminated[index], truncated[index] = over, age >= LIMIT


class Envs:
    """It checks nothing, has no masks, and reuses its arrays."""

    def __init__(self, count):
        self.states, self.ages, self.ended = (
            np.zeros((count, 2), np.int32),
            np.zeros(count, np.int32),
            np.ones(count, bool),
        )
        self.results = np.zeros(count, np.int64), np.zeros(count, np.float32), *np.zeros((2, count), bool)
        self.counter = 0

    def reset(self):
        self.ended[:] = True

    def step(self, actions):
        self.counter += len(actions)
        _step(self.states, self.ages, self.ended, self.counter, actions, *self.results)
        return self.results


@fused
def q_learning(q, episodes, epsilon, alpha, gamma):
    """Ties are broken by starting the scan at a random action."""
    counter = 0
    for agent in range(len(q)):
        for _ in range(episodes):
            height, distance, steps, over = 1, 0, 0, False
            while not over and steps < LIMIT:
                counter += 1
                first, second = _bits(counter)
                row, greedy = 8 * height + distance, first & 3
                for turn in range(1, 4):
                    other = first + turn & 3
                    greedy = other if q[agent, row, other] > q[agent, row, greedy] else greedy
                action = first & 3 if first < epsilon * 2**32 else greedy
                height, distance, reward, over = _move(height, distance, action, second)
                to = 8 * height + distance
                best = max(max(q[agent, to, 0], q[agent, to, 1]), max(q[agent, to, 2], q[agent, to, 3]))
                q[agent, row, action] += alpha * (reward + gamma * best * (not over) - q[agent, row, action])
                steps += 1
    return counter
