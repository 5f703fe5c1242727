"""Domains as a GologGym user writes them. Each function returns the arguments of `from_python`."""

import itertools

import numpy as np

from fastenv.golog import GologAction, GologState

DIRECTIONS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def chase():
    """Pacman, with two ghosts that step towards him."""
    state = GologState()
    state.grid_size = 4
    state.walls = {(1, 1), (2, 1)}
    state.add_symbol("location", [(x, y) for x in range(4) for y in range(4)])
    state.add_symbol("ghost", ["blinky", "pinky"])
    state.add_symbol("direction", list(DIRECTIONS))
    for who, start in {"pacman": (0, 0), "blinky": (3, 3), "pinky": (3, 2)}.items():
        state.add_fluent(f"loc({who})", state.symbols["location"], start)
    for cell in state.symbols["location"]:
        state.add_fluent(f"dot({cell})", [True, False], cell in [(0, 1), (1, 0), (0, 3), (2, 0)])
    state.add_fluent("eaten", [0, 1], 0)

    def free_neighbours(state, position):
        moves = []
        for dx, dy in DIRECTIONS.values():
            x, y = position[0] + dx, position[1] + dy
            if 0 <= x < state.grid_size and 0 <= y < state.grid_size and (x, y) not in state.walls:
                moves.append((x, y))
        return moves

    def target(state, direction):
        return tuple(np.array(state.fluents["loc(pacman)"].value) + np.array(DIRECTIONS[direction]))

    def can_move(state, direction):
        return target(state, direction) in free_neighbours(state, state.fluents["loc(pacman)"].value)

    def move(state, direction):
        state.fluents["loc(pacman)"].set_value(target(state, direction))
        pacman = state.fluents["loc(pacman)"].value
        if state.fluents[f"dot({pacman})"].value:
            state.fluents[f"dot({pacman})"].set_value(False)
            state.fluents["eaten"].set_value(1)
        for ghost in state.symbols["ghost"]:
            others = [state.fluents[f"loc({other})"].value for other in state.symbols["ghost"] if other != ghost]
            moves = [m for m in free_neighbours(state, state.fluents[f"loc({ghost})"].value) if m not in others]
            if moves:
                best = min(moves, key=lambda m: np.linalg.norm(np.array(m) - np.array(pacman)))
                state.fluents[f"loc({ghost})"].set_value(best)

    def caught(state):
        return any(
            state.fluents[f"loc({g})"].value == state.fluents["loc(pacman)"].value for g in state.symbols["ghost"]
        )

    def reward(state):
        total = 10 * state.fluents["eaten"].value - 50 * caught(state)
        state.fluents["eaten"].set_value(0)
        pacman = np.array(state.fluents["loc(pacman)"].value)
        distances = [np.sum(np.abs(pacman - state.fluents[f"loc({g})"].value)) for g in state.symbols["ghost"]]
        return total - 1 / (1 + min(distances))

    return {
        "initial_state": state,
        "goal_function": lambda state: not any(state.fluents[f"dot({c})"].value for c in state.symbols["location"]),
        "actions": [GologAction("move", can_move, move, ["direction"])],
        "reward_function": reward,
        "terminal_condition": caught,
    }


def sokoban():
    floor = [(x, y) for x in range(4) for y in range(4) if (x, y) != (3, 0)]
    targets = {(0, 3), (3, 3)}
    state = GologState()
    state.add_symbol("box", [0, 1])
    state.add_fluent("player", floor, (0, 0))
    state.add_fluent("box0", floor, (1, 1))
    state.add_fluent("box1", floor, (2, 2))

    def boxes(state):
        return {state.fluents[f"box{box}"].value: box for box in state.symbols["box"]}

    def ahead(state, direction, distance):
        (x, y), (dx, dy) = state.fluents["player"].value, DIRECTIONS[direction]
        return x + dx * distance, y + dy * distance

    def can_go(state, direction):
        near, far = ahead(state, direction, 1), ahead(state, direction, 2)
        if near in boxes(state):
            return far in floor and far not in boxes(state)
        return near in floor

    def go(state, direction):
        pushed = boxes(state).get(ahead(state, direction, 1))
        if pushed is not None:
            state.fluents[f"box{pushed}"].set_value(ahead(state, direction, 2))
        state.fluents["player"].set_value(ahead(state, direction, 1))

    return {
        "initial_state": state,
        "goal_function": lambda state: set(boxes(state)) == targets,
        "actions": [GologAction("go", can_go, go, [list(DIRECTIONS)])],
        "reward_function": lambda state: len(targets & set(boxes(state).keys())) - 0.1,
    }


def counter():
    """Its domains are too large for tables over pairs."""
    state = GologState()
    state.add_fluent("count", range(-200, 400), 0)
    state.add_fluent("rate", [0.5, 1.0, 1.5], 1.0)
    state.add_fluent("record", range(400), 0)

    def add(state, amount):
        count, record = state.fluents["count"], state.fluents["record"]
        count.set_value(count.value + int(amount * state.fluents["rate"].value))
        record.set_value(max(record.value, count.value))

    def tune(state, change):
        state.fluents["rate"].set_value(state.fluents["rate"].value + change)

    def reward(state):
        count, record = state.fluents["count"].value, state.fluents["record"].value
        return -abs(count - 300) / 100 + 0.01 * (record - count) ** 2 + record / count

    actions = [
        GologAction("add", lambda state, amount: state.fluents["count"].value * amount < 20_000, add, [[-70, 140]]),
        GologAction("tune", lambda state, change: state.fluents["record"].value > 0, tune, [[-0.5, 0.5]]),
    ]
    goal = lambda state: state.fluents["count"].value == 385  # noqa: E731
    return {"initial_state": state, "goal_function": goal, "actions": actions, "reward_function": reward}


def towers():
    """Blocksworld in which a whole pile moves, and the highest tower pays."""
    state = GologState()
    state.add_symbol("block", list("abcd"))
    state.add_symbol("place", [*"abcd", "table"])
    for block in "abcd":
        state.add_fluent(f"on({block})", state.symbols["place"], "table")

    def beneath(state, block):
        tower = []
        while block != "table":
            tower.append(block)
            block = state.fluents[f"on({block})"].value
        return tower

    def can_move(state, block, place):
        covered = {state.fluents[f"on({other})"].value for other in state.symbols["block"]} - {"table"}
        return place not in covered and block not in beneath(state, place)

    def is_sorted(state):
        return all(state.fluents[f"on({a})"].value == b for a, b in itertools.pairwise(state.symbols["place"]))

    def move(state, block, place):
        state.fluents[f"on({block})"].set_value(place)

    return {
        "initial_state": state,
        "goal_function": is_sorted,
        "actions": [GologAction("move", can_move, move, ["block", "place"])],
        "reward_function": lambda state: max(len(beneath(state, block)) for block in state.symbols["block"]),
    }
