"""A 5×5 Pacman as GologGym callbacks: 280 fluents and 104 ground actions, compiled as they stand."""

import numpy as np

import fastenv
from fastenv.golog import GologAction, GologState

MAZE = ["P..#.", ".#...", ".o.#.", ".#.G.", "...#."]
SIGNS = {"dot": ".", "capsule": "o", "ghost": "G", "wall": "#"}
PRIZES = {"dot": 10, "capsule": 30, "ghost": 200}
POWER = 8

initial_state = GologState()
initial_state.add_symbol("cell", [(row, column) for row in range(5) for column in range(5)])
initial_state.add_symbol("heading", [(-1, 0), (1, 0), (0, -1), (0, 1)])
initial_state.add_symbol("thing", list(SIGNS))
initial_state.add_fluent("pacman", initial_state.symbols["cell"], (0, 0))
initial_state.add_fluent("power", list(range(POWER + 1)), 0)
initial_state.add_fluent("dots_left", list(range(26)), "".join(MAZE).count("."))
initial_state.add_fluent("in_danger", [True, False], False)
initial_state.add_fluent("nearest_dot", list(range(9)), 1)
for cell in initial_state.symbols["cell"]:
    for thing, sign in SIGNS.items():
        initial_state.add_fluent(f"at({thing},{cell})", [True, False], MAZE[cell[0]][cell[1]] == sign)
        initial_state.add_fluent(f"seen({thing},{cell})", [True, False], False)
    for thing in PRIZES:
        initial_state.add_fluent(f"unpaid({thing},{cell})", [True, False], False)


def holds(state, thing, cell):
    return state.fluents[f"at({thing},{cell})"].value


def shifted(cell, heading):
    return cell[0] + heading[0], cell[1] + heading[1]


def neighbours(state, cell):
    around = [shifted(cell, heading) for heading in state.symbols["heading"]]
    return [each for each in around if each in state.symbols["cell"]]


def distance(first, second):
    return int(np.abs(np.subtract(first, second)).sum())


def look_around(state):
    here = state.fluents["pacman"].value
    near = neighbours(state, here)
    for cell in state.symbols["cell"]:
        for thing in state.symbols["thing"]:
            state.fluents[f"seen({thing},{cell})"].set_value(cell in near and holds(state, thing, cell))
    state.fluents["in_danger"].set_value(any(holds(state, "ghost", cell) for cell in near))
    dots = [cell for cell in state.symbols["cell"] if holds(state, "dot", cell)]
    if dots:
        state.fluents["nearest_dot"].set_value(distance(here, min(dots, key=lambda dot: distance(here, dot))))


def can_move(state, heading):
    to = shifted(state.fluents["pacman"].value, heading)
    if to not in state.symbols["cell"]:
        return False
    return not holds(state, "wall", to)


def move(state, heading):
    state.fluents["pacman"].set_value(shifted(state.fluents["pacman"].value, heading))
    state.fluents["power"].set_value(state.fluents["power"].value - 1)  # below 0 is ignored
    look_around(state)


def can_eat(state, thing, cell):
    return state.fluents["pacman"].value == cell and holds(state, thing, cell)


def eat(state, thing, cell):
    state.fluents[f"at({thing},{cell})"].set_value(False)
    if thing in PRIZES:
        state.fluents[f"unpaid({thing},{cell})"].set_value(True)
    if thing == "dot":
        state.fluents["dots_left"].set_value(state.fluents["dots_left"].value - 1)
    elif thing == "capsule":
        state.fluents["power"].set_value(POWER)
    look_around(state)


def cleared(state):
    return all(not holds(state, "dot", cell) for cell in state.symbols["cell"])


def caught(state):
    return holds(state, "ghost", state.fluents["pacman"].value) and state.fluents["power"].value == 0


def reward(state):
    if cleared(state):
        return 500
    total = -100 if caught(state) else -1
    for cell in state.symbols["cell"]:
        for thing, prize in PRIZES.items():
            unpaid = state.fluents[f"unpaid({thing},{cell})"]
            if unpaid.value:
                total += prize
                unpaid.set_value(False)
    return total


domain = {
    "initial_state": initial_state,
    "goal_function": cleared,
    "actions": [GologAction("move", can_move, move, ["heading"]), GologAction("eat", can_eat, eat, ["thing", "cell"])],
    "reward_function": reward,
    "terminal_condition": caught,
}

if __name__ == "__main__":
    played = fastenv.rollout(fastenv.golog.from_python(**domain), episodes=10_000, seed=0)
    print(f"random play: mean return {played.mean_return:.1f} in {played.mean_length:.1f} steps")
