"""One Q-learning agent on the TCP client machine, as a Numba user would write it by hand."""

import numba
import numpy as np

from benchmarks.peers.jax_tcp import ALPHA, EPSILON, EXIT_ACTION, EXIT_STATE, FIRST, GAMMA, HORIZON, OTHERS, TENTHS

RULES = np.array([EXIT_ACTION, EXIT_STATE, TENTHS, FIRST, OTHERS]).T.copy()


@numba.njit
def train(episodes):
    """Returns the number of steps taken."""
    q, returns = np.zeros((16, 5), np.float32), np.zeros(episodes, np.float32)
    bits, steps = np.uint64(1), 0
    for episode in range(episodes):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1)
        state = 2 if bits >> np.uint64(48) < 6554 else 1
        for _ in range(HORIZON):
            bits = bits * np.uint64(6364136223846793005) + np.uint64(1)
            explore, pick, server = (
                np.int64(bits >> np.uint64(48)),
                np.int64(bits >> np.uint64(32)),
                np.int64(bits >> np.uint64(16)),
            )
            action = (pick & 0xFFFF) * 5 >> 16
            if explore >= EPSILON * 2**16:
                for other in range(5):  # starting from a random action breaks ties
                    if q[state, other] > q[state, action]:
                        action = other
            moved = RULES[state, 1] if action == RULES[state, 0] else state
            tenth = (server & 0xFFFF) * 10 >> 16
            after = RULES[moved, 3] if tenth == 0 else RULES[moved, 4] if tenth < RULES[moved, 2] else moved
            reward = (200 if after == 0 and state >= 12 else 10 * (after == 6 != state)) - 1 - (action != 0)
            best = max(q[after, 0], q[after, 1], q[after, 2], q[after, 3], q[after, 4])
            q[state, action] += np.float32(ALPHA) * (np.float32(reward) + np.float32(GAMMA) * best - q[state, action])
            returns[episode] += reward
            state, steps = after, steps + 1
            if state == 0:
                break
    return steps
