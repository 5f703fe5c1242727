import collections
import itertools
import math
import random
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

import fastenv
from fastenv.golog.domains import pacman
from fastenv.golog.domains.maze.model import DEFAULT
from tests.golog.domains.exploration import after, fewest_steps, graph, legal_actions, outcomes

STEPS = {"move(north)": -1j, "move(east)": 1, "move(south)": 1j, "move(west)": -1}
ROOM = "#####\n#P o#\n#  .#\n#.G##\n#####"
CORRIDOR = "########\n#.Po GG#\n##.#####\n########"
LARGE = "\n".join(["#" * 20, "#Po" + "." * 12 + "GGGG#", *["#" + ".#." * 6 + "#", "#" + "." * 18 + "#"] * 9, "#" * 20])


class Game(NamedTuple):
    """Cells are complex numbers."""

    pacman: complex
    ghosts: tuple
    dots: frozenset
    capsules: frozenset
    timer: int


def cells(maze, signs):
    return [complex(c, r) for r, row in enumerate(maze.split("\n")) for c, sign in enumerate(row) if sign in signs]


def game_of(model, maze, state):
    values, named = model.fluents(state), {f"r{z.imag:.0f}c{z.real:.0f}": z for z in cells(maze, " .oPG")}
    return Game(
        named[values["pacman()"]],
        tuple(named.get(values[f"at({n + 1})"]) for n in range(maze.count("G"))),
        *(frozenset(z for name, z in named.items() if values.get(f"{kind}({name})")) for kind in ("dot", "capsule")),
        values["timer()"],
    )


def oracle(maze, capsule_moves, game):
    """{legal move: {(game, reward): probability}}"""
    floor, moves = cells(maze, " .oPG"), {}
    for name, step in STEPS.items():
        if (to := game.pacman + step) not in floor or not game.dots or game.pacman in game.ghosts:
            continue
        edible = to in game.capsules or game.timer > 0
        timer = capsule_moves if to in game.capsules else max(game.timer - 1, 0)
        options = [[g] if g in (None, to) else [g + s for s in STEPS.values() if g + s in floor] for g in game.ghosts]
        moves[name] = collections.Counter()
        for ghosts in itertools.product(*options):
            met, dots = ghosts.count(to), game.dots - {to}
            reward = -1 + 10 * (to in game.dots) + 50 * met * edible
            reward += 500 if not dots else -500 if met and not edible else 0
            left = tuple(None if g == to and edible else g for g in ghosts)
            moves[name][Game(to, left, dots, game.capsules - {to}, timer), reward] += 1 / math.prod(map(len, options))
    return moves


def assert_agrees(model, maze, capsule_moves, state, actions):
    expected = oracle(maze, capsule_moves, game_of(model, maze, state))
    assert actions.keys() == expected.keys()
    assert model.terminal(model.params, np.array(state, np.uint32)) == (not expected)
    for name, found in actions.items():
        games = {(game_of(model, maze, reached), reward): share for (reached, reward), share in found.items()}
        assert games == pytest.approx(expected[name])


@pytest.mark.parametrize(
    ("maze", "capsule_moves"),
    [(ROOM, 2), (ROOM, 0), (CORRIDOR, 3), ("######\n#.P G#\n######", 8), ("#####\n#.P.#\n#o#.#\n#####", 1)],
    ids=["room", "no timer", "two ghosts", "no capsule", "no ghost"],
)
def test_every_transition_matches_the_oracle(maze, capsule_moves):
    model = pacman(maze, capsule_moves=capsule_moves)
    first = Game(*cells(maze, "P"), tuple(cells(maze, "G")), *(frozenset(cells(maze, sign)) for sign in ".o"), 0)
    assert game_of(model, maze, model.state()) == first
    for state, actions in graph(model).items():
        assert_agrees(model, maze, capsule_moves, state, actions)


@pytest.mark.parametrize(("maze", "steps"), [(DEFAULT, 150), (LARGE, 4)], ids=["default", "large"])
def test_random_play_matches_the_oracle(maze, steps):
    model, chance = pacman(maze), random.Random(0)
    state = model.state()
    for _ in range(steps):
        actions = {name: outcomes(model, state, action) for name, action in legal_actions(model, state).items()}
        assert_agrees(model, maze, 8, state, actions)
        reached = [key for found in actions.values() for key, _ in found]
        state = np.array(chance.choice(reached), np.uint32) if reached else model.state()


def test_pacman_cannot_swap_places_with_a_ghost():
    model = pacman("#####\n#PG.#\n#####")
    state = after(model, "move(east)")
    assert model.terminal(model.params, state) and not model.at_goal(state)
    assert model.render_text(model.params, state) == "#####\n# X.#\n#####\ncaught, 1 dot left"


def test_states_of_a_corridor_with_no_ghost():
    # With k of the 5 dots eaten, he is in one of k + 1 cells, and may just have eaten at the last of them.
    assert len(graph(pacman("########\n#P.....#\n########"))) == 1 + sum(k + 2 for k in range(1, 5)) + 1


def test_a_maze_with_no_ghost_is_deterministic():
    model = pacman("#######\n#.P...#\n#######")
    assert (model.outcomes.per_step, fewest_steps(model)) == (1, 5)


def test_compiled_ghosts_draw_by_the_declared_probabilities():
    model, lanes = pacman(), 20_000
    envs = fastenv.VectorEnv(model, lanes)
    envs.reset(seed=0)
    observations, *_ = envs.step(np.zeros(lanes, np.int64))
    _, counts = np.unique(observations, axis=0, return_counts=True)
    assert counts / lanes == pytest.approx([0.25] * 4, abs=0.015)


def test_the_code_does_not_grow_with_the_maze():
    crowded = pacman(DEFAULT.replace("...P...", "G..P..G"))
    assert pacman(LARGE).source.count("\n") < 1.25 * crowded.source.count("\n")


def test_text():
    model = pacman()
    assert model.render_text(model.params, model.state()) == DEFAULT + "\n22 dots left"
    model = pacman("######\n#Po G#\n##.###\n######", capsule_moves=5)
    text = model.render_text(model.params, after(model, "move(east)"))
    assert text == "######\n# Pg #\n##.###\n######\n1 dot left, timer 5"
    assert model.render_text(model.params, after(model, "move(east)", "move(east)")).split("\n")[1] == "#  P #"


@pytest.mark.parametrize(
    "pasted",
    [
        ROOM.replace("\n", "\r\n"),
        "\ufeff" + ROOM + "\n",
        "\n \n" + textwrap.indent(ROOM, "\t") + "\n\n  ",
        ROOM.replace("\n", "  \n    "),
    ],
)
def test_a_pasted_maze_reads_the_same(pasted):
    model = pacman(pasted)
    assert model.render_text(model.params, model.state()) == ROOM + "\n2 dots left"


@pytest.mark.parametrize(
    ("maze", "message"),
    [
        (" \n", "the maze is empty"),
        ("####\n#P.##\n####", "line 2, column 5: this row has 5 signs, but the first has 4"),
        ("####\n#P.#\n\n####", "line 3, column 1: this row has 0 signs"),
        ("\r\n\r\n  #####\r\n  #P.x#\r\n  #####", r"line 4, column 6: 'x' is not a sign.*\n    #P.x#\n       \^"),
        ("#####\n#P\t.#\n#####", r"line 2, column 3: '\\t' is not a sign"),
        ("####\n#P..\n####", "line 2, column 4: the border is open"),
        ("####\n#P.#\n# ##", "line 3, column 2: the border is open"),
        ("\n####\n#..#\n####", "line 2, column 1: .* has no Pacman"),
        ("####\n#P.#\n#.P#\n####", "line 3, column 3: this is a second Pacman"),
        ("######\n#GGGG#\n#P.GG#\n######", "line 3, column 4: there are 6 ghosts.* limit of 4"),
        ("#####\n#P#.#\n#####", "line 2, column 2: Pacman is walled in"),
        ("######\n#P.#G#\n######", "line 2, column 5: this ghost is walled in"),
        ("####\n#Po#\n####", "line 1, column 1: .* has no dot"),
        ("#####\n#P.##\n###.#\n#####", "line 3, column 4: Pacman cannot reach this dot"),
        ("#" * 1000, "line 1, column 65: .* at most 64 rows and 64 columns"),
        ("###\n" * 1000, "line 65, column 1: .* at most 64 rows"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_mazes(maze, message):
    with pytest.raises(ValueError, match=message):
        pacman(maze)


def test_bad_arguments():
    with pytest.raises(TypeError, match="maze must be a drawing in a string, not 5"):
        pacman(5)
    with pytest.raises(ValueError, match="capsule_moves must be at least 0"):
        pacman(capsule_moves=-1)
