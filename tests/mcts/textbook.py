"""One tree, searched slowly and in float64, as the papers describe it."""

import dataclasses
import math

import numpy as np

from fastenv import mcts


@dataclasses.dataclass
class Vertex:
    state: object
    logits: np.ndarray
    estimate: float
    legal: list
    reward: float = 0.0
    discount: float = 1.0
    returns: list = dataclasses.field(default_factory=list)
    children: dict = dataclasses.field(default_factory=dict)

    @property
    def value(self):
        return sum(self.returns) / len(self.returns)

    @property
    def q(self):
        q = np.full(len(self.logits), -np.inf)
        for action, child in self.children.items():
            q[action] = child.reward + child.discount * child.value
        return q

    @property
    def visits(self):
        return np.array([len(self.children[a].returns) if a in self.children else 0 for a in range(len(self.logits))])

    def only_legal(self, scores):
        return np.where(np.isin(np.arange(len(scores)), self.legal), scores, -np.inf)

    def softmax(self, logits):
        odds = np.exp(self.only_legal(logits) - logits[self.legal].max())
        return odds / odds.sum()

    def visits_by_path(self, path=()):
        found = {path: len(self.returns)}
        for action, child in self.children.items():
            found |= child.visits_by_path((*path, action))
        return found


def transformed(vertex, transform):
    q, visits = vertex.q, vertex.visits
    tried = visits > 0
    if isinstance(transform, mcts.MinMax):
        return np.where(tried, q - transform.min_value, 0) / (transform.max_value - transform.min_value)
    if isinstance(transform, mcts.ParentAndSiblings):
        seen = [vertex.value, *q[tried]]
        return np.where(tried, q - min(seen), 0) / max(max(seen) - min(seen), transform.epsilon)
    fill = vertex.estimate
    if transform.use_mixed_value and tried.any():
        mean = np.average(q[tried], weights=vertex.softmax(vertex.logits)[tried])
        fill = (fill + visits.sum() * mean) / (visits.sum() + 1)
    q = np.where(tried, q, fill)
    if transform.rescale_values:
        q = (q - q.min()) / max(q.max() - q.min(), transform.epsilon)
    return q * (transform.maxvisit_init + visits.max()) * transform.value_scale


def puct(transform):
    def scores(vertex, depth):
        total = len(vertex.returns)
        weight = math.sqrt(total) * (1.25 + math.log((total + 19653) / 19652))
        return transformed(vertex, transform) + weight * vertex.softmax(vertex.logits) / (1 + vertex.visits)

    return scores


def halving(considered, simulations):
    """For each simulation, the visits that its action has had before."""
    if considered == 1:
        return list(range(simulations))
    due, left, level = [], considered, 0
    while len(due) < simulations:
        for _ in range(max(1, simulations // (math.ceil(math.log2(considered)) * left))):
            due += [level] * left
            level += 1
        left = max(2, left // 2)
    return due


def gumbel(transform, simulations, considered=16):
    def scores(vertex, depth):
        improved, visits = vertex.logits + transformed(vertex, transform), vertex.visits
        if depth:
            return vertex.softmax(improved) - visits / (1 + visits.sum())
        due = halving(min(considered, len(vertex.legal)), simulations)[visits.sum()]
        return np.where(visits == due, improved, -np.inf)

    return scores


def search(root, expand, scores, simulations, max_depth=None):
    """`expand(state, action)` makes a vertex."""

    def simulate(vertex, depth):
        value = vertex.estimate
        if vertex.returns and vertex.legal and depth != max_depth:
            action = int(vertex.only_legal(scores(vertex, depth)).argmax())
            if action not in vertex.children:
                vertex.children[action] = expand(vertex.state, action)
            child = vertex.children[action]
            value = child.reward + child.discount * simulate(child, depth + 1)
        vertex.returns.append(value)
        return value

    for _ in range(simulations + 1):
        simulate(root, 0)
    return root
