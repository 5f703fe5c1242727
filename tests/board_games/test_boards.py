import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from fastenv import ModelFault, batch, games
from tests.board_games.boards import CONNECT_FOUR, TIC_TAC_TOE


def after(model, moves):
    states = batch.reset(model, 1)
    for move in moves:
        states = batch.step(model, states, [move])[0]
    return states


def lockstep(model, game, choose):
    """Follows the moves that `choose(ply, legal)` gives in both forms. Returns the {board: state} of each ply."""
    plies = [{game.start(): batch.reset(model, 1)[0]}]
    while True:
        boards, states = list(plies[-1]), np.array(list(plies[-1].values()))
        legal = [game.moves(board) for board in boards]
        assert [np.flatnonzero(mask).tolist() for mask in batch.legal(model, states)] == legal
        assert batch.player(model, states).tolist() == [game.mover(board) for board in boards]
        assert np.array_equal(batch.observe(model, states), [game.observation(board) for board in boards])
        pairs = [(n, move) for n, moves in enumerate(legal) if moves for move in choose(len(plies) - 1, moves)]
        if not pairs:
            return plies
        numbers, moves = np.array(pairs).T
        played = [game.play(boards[n], move) for n, move in pairs]
        successors, rewards, ended = batch.step(model, states[numbers], moves)
        assert rewards.tolist() == [game.won(board) for board in played]
        assert ended.tolist() == [not game.moves(board) for board in played]
        plies.append(dict(zip(played, successors, strict=True)))
        assert len(np.unique(successors, axis=0)) == len(plies[-1])


def test_tic_tac_toe_has_its_5478_positions_and_no_other_row_is_valid():
    model = games.tic_tac_toe()
    reached = {int(state[0]) for ply in lockstep(model, TIC_TAC_TOE, lambda _, moves: moves) for state in ply.values()}
    assert len(reached) == 5478
    apart = [marks for marks in range(2**18) if not marks & marks >> 9]
    rows = [marks | flags << 18 for marks in apart for flags in range(4)]
    assert {row for row in rows if model.valid(model.params, [row])} == reached


def test_connect_four_has_the_known_numbers_of_early_positions():
    plies = lockstep(games.connect_four(), CONNECT_FOUR, lambda ply, moves: moves if ply < 5 else [])
    assert list(map(len, plies)) == [1, 7, 49, 238, 1120, 4263]


def test_connect_four_follows_the_rules_to_the_end():
    draw = random.Random(0).choice
    plies = lockstep(games.connect_four(), CONNECT_FOUR, lambda ply, moves: moves if ply < 4 else [draw(moves)])
    assert any(not CONNECT_FOUR.won(board) for board in plies[42])


def stones(*cells):
    return sum(1 << 7 * column + row for column, row in cells)


def connect_four_row(mover, other, second_moves=False, over=False):
    return [stones(*mover), stones(*mover, *other) | second_moves << 60 | over << 61]


TOWER, PAIRS = [(0, row) for row in range(4)], [(2, 0), (2, 1), (4, 0), (4, 1)]


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(connect_four_row([], [(0, 1)], second_moves=True), id="floating"),
        pytest.param(connect_four_row([], [(0, 0)]), id="wrong turn"),
        pytest.param(connect_four_row([], [(0, 0), (1, 0)]), id="two moves running"),
        pytest.param(connect_four_row([], [], over=True), id="over too soon"),
        pytest.param(connect_four_row(PAIRS, TOWER), id="won but not over"),
        pytest.param(connect_four_row(TOWER, PAIRS), id="the mover has won"),
        pytest.param(connect_four_row([*PAIRS, (0, 4)], [*TOWER, (6, 0)], over=True), id="played on after a win"),
        pytest.param([1, 0], id="a stone that is not on the board"),
        pytest.param([0, 1 << 55], id="a stray bit"),
        pytest.param([-1, -1], id="negative"),
    ],
)
def test_connect_four_refuses_what_is_no_position(row):
    assert batch.terminal(games.connect_four(), [connect_four_row(PAIRS, TOWER, over=True)])
    with pytest.raises(ValueError, match="not a state of connect-four"):
        batch.terminal(games.connect_four(), [row])


@pytest.mark.parametrize("row", [-1, 1 << 20, 1 | 1 << 9])
def test_tic_tac_toe_refuses_stray_bits_and_shared_squares(row):
    with pytest.raises(ValueError, match="not a state of tic-tac-toe"):
        batch.legal(games.tic_tac_toe(), [[row]])


def test_a_masked_move_is_a_fault():
    with pytest.raises(ModelFault, match="square is taken"):
        after(games.tic_tac_toe(), [4, 4])
    with pytest.raises(ModelFault, match="column is full"):
        after(games.connect_four(), [6] * 7)


@pytest.mark.parametrize(
    ("model", "moves", "ending"),
    [
        (games.tic_tac_toe(), [1], ". X .\n. . .\n. . .\nO to move"),
        (games.tic_tac_toe(), [0, 3, 1, 4, 8, 5], "X X .\nO O O\n. . X\nO wins"),
        (games.tic_tac_toe(), [0, 4, 8, 1, 7, 6, 2, 5, 3], "X O X\nX O O\nO X X\na draw"),
        (games.connect_four(), [1, 1], ". O . . . . .\n. X . . . . .\nX to move"),
        (games.connect_four(), [0, 0, 1, 1, 2, 2, 3], "O O O . . . .\nX X X X . . .\nX wins"),
    ],
)
def test_text_shows_the_board_and_its_status(model, moves, ending):
    assert model.render_text(model.params, after(model, moves)[0]).endswith(ending)


@pytest.mark.parametrize(
    ("model", "game", "cells"),
    [(games.tic_tac_toe(), TIC_TAC_TOE, (1, 5)), (games.connect_four(), CONNECT_FOUR, (36, 40))],
)
def test_a_move_changes_only_its_own_cell_of_the_picture(model, game, cells):
    frames = [model.render_rgb(model.params, after(model, [1, 5][:count])[0]) for count in range(3)]
    size = len(frames[0]) // game.rows
    for before, later, cell in zip(frames, frames[1:], cells, strict=False):
        changed = (before != later).reshape(game.rows, size, game.columns, size, 3).any(axis=(1, 3, 4))
        assert np.flatnonzero(changed).tolist() == [cell]


@pytest.mark.parametrize("name", ["TicTacToe", "ConnectFour"])
def test_the_ids_pass_gymnasiums_checks(name):
    check_env(gym.make(f"fastenv/{name}-v0", render_mode="rgb_array").unwrapped)


@pytest.mark.long
@pytest.mark.parametrize(("name", "marks"), [("tic_tac_toe", [2, 1]), ("connect_four", [0, 1])])
def test_moves_agree_with_open_spiel(name, marks):
    import pyspiel

    model, game, draw = getattr(games, name)(), pyspiel.load_game(name), random.Random(0).choice
    theirs = [game.new_initial_state() for _ in range(2000)]
    states = batch.reset(model, len(theirs))
    while theirs:
        movers = [each.current_player() for each in theirs]
        assert batch.player(model, states).tolist() == movers
        assert batch.legal(model, states).tolist() == [list(map(bool, each.legal_actions_mask())) for each in theirs]
        for each, mover, ours in zip(theirs, movers, batch.observe(model, states), strict=True):
            planes = np.reshape(each.observation_tensor(0), game.observation_tensor_shape())
            planes = planes[:, ::-1] if name == "connect_four" else planes  # it has the bottom row first
            assert np.array_equal(ours, np.dstack([planes[marks[mover]], planes[marks[1 - mover]]]))
        moves = [draw(each.legal_actions()) for each in theirs]
        states, rewards, ended = batch.step(model, states, moves)
        for each, move in zip(theirs, moves, strict=True):
            each.apply_action(move)
        assert ended.tolist() == [each.is_terminal() for each in theirs]
        assert rewards.tolist() == [each.returns()[mover] for each, mover in zip(theirs, movers, strict=True)]
        theirs, states = [each for each in theirs if not each.is_terminal()], states[~ended]
