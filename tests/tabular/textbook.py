"""The five learners as Sutton and Barto write them, in float32, on the draws that `train` makes."""

import dataclasses
import math

import numpy as np

from tests import draws

F = np.float32
BLOCK = 128  # environments of one table that look at it together
NEGLIGIBLE = F(1e-18)


@dataclasses.dataclass
class Agent:
    mdp: object
    algorithm: str
    q: np.ndarray
    epsilon: float
    alpha: float
    gamma: float
    lam: float
    epsilon_decay: float = 1.0
    epsilon_min: float = 0.0
    alpha_decay: float = 1.0
    alpha_min: float = 0.0

    def __post_init__(self):
        self.returns, self.lengths, self.log, self.traces = [], [], [], {}

    def values(self, row):
        return {action: self.q[row, action] for action in sorted(self.mdp.steps[row])}

    def choose(self, row, key, step):
        values = self.values(row)
        explores = draws.bits(key, step, draws.EXPLORATION) // 2 < math.floor(self.epsilon * 2**31 + 0.5)
        best = max(values.values())
        return draws.choice([a for a in values if explores or values[a] == best], draws.bits(key, step, draws.ACTION))

    def outlook(self, row, action):
        values = list(self.values(row).values())
        if self.algorithm in ("sarsa", "sarsa_lambda"):
            return self.q[row, action]
        if self.algorithm == "expected_sarsa":
            return F(self.epsilon) * (sum(values, F(0)) / F(len(values))) + (1 - F(self.epsilon)) * max(values)
        return max(values)

    def update(self, row, action, target, cut):
        change = F(self.alpha) * (target - self.q[row, action])
        if "lambda" not in self.algorithm:
            self.q[row, action] += change
            return
        self.traces[row, action] = self.traces.get((row, action), F(0)) + 1
        for cell, trace in self.traces.items():
            self.q[cell] += trace * change
        decay = F(self.gamma) * F(self.lam)
        self.traces = {cell: trace * decay for cell, trace in self.traces.items() if trace > NEGLIGIBLE and not cut}

    def decay(self):
        self.epsilon = max(self.epsilon * self.epsilon_decay, self.epsilon_min)
        self.alpha = max(self.alpha * self.alpha_decay, self.alpha_min)

    def learn(self, keys, limit):
        """Each `yield` lets other environments of the table catch up: a step looks, writes, then chooses."""
        on_policy = self.algorithm not in ("q_learning", "expected_sarsa")
        for episode, key in enumerate(keys):
            self.traces, earned, step, outcome = {}, 0.0, 0, self.mdp.start(key)
            row, action = outcome.row, None
            if on_policy and not outcome.terminal:
                action = self.choose(row, key, 0)
            yield
            yield
            while not outcome.terminal and step < limit:
                if not on_policy:
                    action = self.choose(row, key, step)
                yield
                step += 1
                outcome = self.mdp.step(row, action, key, step)
                self.log.append((episode, row, action, outcome.row, outcome.reward, outcome.terminal))
                earned += outcome.reward
                target, following, cut = F(outcome.reward), None, False
                if not outcome.terminal:
                    following = self.choose(outcome.row, key, step) if on_policy else None
                    target += F(self.gamma) * self.outlook(outcome.row, following)
                    if self.algorithm == "q_lambda":
                        cut = self.q[outcome.row, following] != self.outlook(outcome.row, following)
                yield
                self.update(row, action, target, cut)
                yield
                row, action = outcome.row, following
            yield
            self.returns.append(earned)
            self.lengths.append(step)
            self.decay()


def learn(mdp, settings, agent, q=0.0):
    """One `Agent` for each environment of this agent's table, after training."""
    own = {name: value[agent] if np.ndim(value) else value for name, value in vars(settings).items()}
    table = np.where(mdp.legal, q, np.where(mdp.legal.any(axis=1, keepdims=True), -np.inf, 0)).astype(F)
    rates = {field.name: float(own[field.name]) for field in dataclasses.fields(Agent)[3:]}
    learners, runs = [Agent(mdp, settings.algorithm, table, **rates) for _ in range(settings.envs)], []
    for env, learner in enumerate(learners):
        lane = env * 2**32 + (0 if np.ndim(settings.seed) else agent)
        keys = [draws.key(int(own["seed"]), lane, settings.first_episode + n) for n in range(settings.episodes)]
        for _ in range(settings.first_episode):
            learner.decay()
        runs.append(learner.learn(keys, settings.max_episode_steps))
    while any(len(learner.returns) < settings.episodes for learner in learners):
        for first in range(0, settings.envs, BLOCK):
            for _stage in range(3):
                for run in runs[first : first + BLOCK]:
                    next(run, None)
    return learners
