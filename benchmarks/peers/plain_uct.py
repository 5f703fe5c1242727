"""UCT with random rollouts over Golog callbacks, in plain Python. A state is saved as its fluents' values."""

import math
import random


class Node:
    __slots__ = ("children", "ended", "reward", "total", "untried", "values", "visits")

    def __init__(self, values, reward, ended):
        self.values, self.reward, self.ended = values, reward, ended
        self.children, self.untried, self.visits, self.total = [], None, 0, 0.0


def search(env, simulations, rollout_steps, gamma, whole_masks, exploration=0.5**0.5):
    """The root, for a `PlainEnv`. Without `whole_masks`, a rollout tries actions until one is legal."""
    env.reset()
    state, ground = env.state, env.ground
    fluents = list(state.fluents.values())

    def restore(node):
        for fluent, value in zip(fluents, node.values, strict=True):
            fluent.value = value

    def take(action, arguments):
        action.effect(state, *arguments)
        return env.reward(state), env.goal(state) or bool(env.stop and env.stop(state))

    def all_legal():
        return [chosen for chosen in ground if chosen[0].precondition(state, *chosen[1])]

    def any_legal():
        if whole_masks:
            return random.choice(all_legal() or [None])
        left = ground.copy()
        while left:
            index = random.randrange(len(left))
            if left[index][0].precondition(state, *left[index][1]):
                return left[index]
            left[index] = left[-1]
            left.pop()
        return None

    def rollout():
        total, weight = 0.0, 1.0
        for _ in range(rollout_steps):
            if (chosen := any_legal()) is None:
                break
            reward, ended = take(*chosen)
            total, weight = total + weight * reward, weight * gamma
            if ended:
                break
        return total

    root, lowest, highest = Node([fluent.value for fluent in fluents], 0, False), math.inf, -math.inf
    for _ in range(simulations):
        path, value = [node := root], 0.0
        while node.children and not node.untried:
            weight = exploration * (highest - lowest if highest > lowest else 1) * math.log(node.visits) ** 0.5
            node = max(node.children, key=lambda child: child.total / child.visits + weight / child.visits**0.5)
            path.append(node)
        if not node.ended:
            restore(node)
            if node.untried is None:
                node.untried = all_legal()
                random.shuffle(node.untried)
            if node.untried:
                reward, ended = take(*node.untried.pop())
                path.append(Node([fluent.value for fluent in fluents], reward, ended))
                node.children.append(path[-1])
                value = 0.0 if ended else rollout()
        for node in reversed(path):
            value = node.reward + gamma * value
            node.visits, node.total = node.visits + 1, node.total + value
            lowest, highest = min(lowest, value), max(highest, value)
    return root
