"""UCT for a made-up tree of any shape, as one would write it by hand in Numba. A leaf is worth 0.

A state is 32 bits. Its legal actions are evenly spaced, and an action and its outcome are hashed into the next state.
"""

import math

import numba
import numpy as np


@numba.njit
def successor(state, action, outcome):
    """The next state, and the reward."""
    mixed = (np.int64(state) + action * 0x9E3779B9 + outcome * 0x7F4A7C15 + 1 & 0xFFFFFFFF) * 0x21F0AAAD & 0xFFFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x735A2D97 & 0xFFFFFFFF
    return mixed ^ mixed >> 15, mixed / 2**31 - 1


@numba.njit
def write_legal(state, legal, mask):
    gap = len(mask) // legal
    for index in range(legal):
        mask[index * gap + state % gap] = 1


@numba.njit(error_model="numpy")
def search(actions, legal, outcomes, simulations, gamma, exploration):
    """The visits of the root's edges, and their mean returns."""
    nodes, edges = simulations + 1, (simulations + 1) * legal
    states, visits, first = np.zeros(nodes, np.uint32), np.zeros(nodes, np.int32), np.full(nodes, -1, np.int32)
    sibling, mask = np.empty(nodes, np.int32), np.empty(actions, np.int8)
    action_of, child_of = np.empty(edges, np.int32), np.empty(edges, np.int32)
    tries, q = np.empty(edges, np.float32), np.empty(edges, np.float32)
    path, rewards = np.empty(nodes, np.int32), np.empty(nodes, np.float32)
    used_nodes, used_edges, lowest, highest, chance = 1, 0, np.inf, -np.inf, 1
    visits[0] = 1
    for _ in range(simulations):
        node, depth, scale = 0, 0, exploration * (highest - lowest if highest > lowest else 1.0)
        while visits[node]:
            if first[node] < 0:
                first[node], mask[:] = used_edges, 0
                write_legal(states[node], legal, mask)
                for action in range(actions):
                    if mask[action]:
                        action_of[used_edges], child_of[used_edges], tries[used_edges], q[used_edges] = action, -1, 0, 0
                        used_edges += 1
            edge = first[node] + visits[node] - 1
            if visits[node] > legal:
                weight, best = np.float32(scale * math.sqrt(math.log(visits[node]))), -np.inf
                for other in range(first[node], first[node] + legal):
                    score = q[other] + weight / math.sqrt(tries[other])
                    if score > best:
                        edge, best = other, score
            chance = chance * 6364136223846793005 + 1442695040888963407
            state, rewards[depth] = successor(
                states[node], action_of[edge], (chance >> 32 & 0xFFFFFFFF) * outcomes >> 32
            )
            child = child_of[edge]
            while child >= 0 and states[child] != state:
                child = sibling[child]
            if child < 0:
                child, used_nodes = used_nodes, used_nodes + 1
                states[child], sibling[child], child_of[edge] = state, child_of[edge], child
            visits[node] += 1
            path[depth], node, depth = edge, child, depth + 1
        visits[node], value = 1, 0.0
        for level in range(depth - 1, -1, -1):
            edge, value = path[level], rewards[level] + gamma * value
            tries[edge] += 1
            q[edge] += (value - q[edge]) / tries[edge]
            lowest, highest = min(lowest, value), max(highest, value)
    return tries[:legal], q[:legal]
