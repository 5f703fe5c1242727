"""One game as text: a person against an agent, or an agent alone."""

import contextlib
import io
import re
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fastenv import batch, checks
from fastenv.muzero.seats import Table, contestants

_ONLY = np.zeros(1, np.intp)
_MOST_LISTED, _MOST_SHOWN_NUMBERS = 40, 400
# Gymnasium's toy-text games show the player as a colour, which the command line would print as an escape.
_COLOUR = re.compile(r"(?:\x1b\[[0-9;]*m)+([^\x1b]*)(?:\x1b\[0m)+")
_QUIT = ("q", "quit", "exit")


def play(
    agent: Any,
    source: Any = None,
    *,
    side: int = 0,
    simulations: int | None = None,
    seed: int | None = None,
    ask: Callable[[str], str] = input,
    show: Callable[[str], Any] = print,
) -> float | None:
    """Play `side` against an agent, a run's folder, "uct" or "random". In a game for one, watch it play.

    Returns the person's rewards less the agent's, or the agent's return if it played alone. None means quitting.
    """
    side = checks.whole_number("side", side, 0, 1)
    (player,), source = contestants([agent], source)
    # In this process, to catch what a game prints.
    with contextlib.closing(Table(source, 1, [player], seed, workers=0)) as table:
        choose, is_alone = table.chooser(player, simulations), table.task.num_players == 1
        table.start()
        total, ended, truncated = 0.0, False, False
        while not ended:
            is_persons = not is_alone and table.players[0] == side
            for line in _with_moves(table, _picture(table)) if is_persons else _picture(table):
                show(line)
            action = _asked(table, ask, show) if is_persons else max(int(choose(_ONLY)[0]), 0)
            if action is None:
                return None
            (reward,), (ended,), (truncated,) = table.step(np.array([action]))
            total += float(reward if is_persons or is_alone else -reward)
            if not is_persons:
                show(f"The agent plays {table.action_names[action]}" + f", for {reward:g}" * is_alone)
            show("")
        for line in _picture(table):
            show(line)
        verdict = "You win." if total > 0 else "You lose." if total < 0 else "It is a draw."
        summary = f"Return {total:g} in {table.ages[0]:,} steps." if is_alone else verdict
        show("The time limit is reached. " * bool(truncated) + summary)
        return total


def _picture(table: Table) -> list[str]:
    """What the game returns or prints when it renders, or else its observation."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        (frame,), observation = table.envs.render(), table.observations[0]
    if text := frame if isinstance(frame, str) else printed.getvalue():
        return _COLOUR.sub(lambda found: f"[{found[1]}]", text).rstrip().expandtabs().splitlines()
    return str(observation).splitlines() if np.size(observation) <= _MOST_SHOWN_NUMBERS else []


def _with_moves(table: Table, lines: list[str]) -> list[str]:
    """If each legal move marks one place on a model's board, and is not named there, a key goes beside it."""
    model, legal = table.model, np.flatnonzero(table.masks[0]).tolist()
    if model is None or model.render_text is None or len(legal) > _MOST_LISTED:
        return lines
    board = lines[:-1]  # the last line says whose turn it is
    if all(model.action_names[action] in "".join(board) for action in legal):
        return lines
    key = [["." if sign.strip() else sign for sign in line] for line in board]
    successors, _, _ = batch.step(model, table.states[[0] * len(legal)], legal, seed=0)
    for action, state in zip(legal, successors, strict=True):
        after = model.render_text(model.params, state).splitlines()
        places = [
            (row, column)
            for row, (old, new) in enumerate(zip(board, after, strict=False))
            for column, sign in enumerate(old)
            if sign != new[column : column + 1]
        ]
        if len(places) != 1 or len(model.action_names[action]) != 1:
            return lines
        key[places[0][0]][places[0][1]] = model.action_names[action]
    width = max(map(len, board), default=0)
    return [*(f"{line:<{width}}     {''.join(signs)}" for line, signs in zip(board, key, strict=True)), lines[-1]]


def _asked(table: Table, ask: Callable[[str], str], show: Callable[[str], Any]) -> int | None:
    legal = {table.action_names[action]: action for action in np.flatnonzero(table.masks[0]).tolist()}
    loosely = {_loose(name): action for name, action in legal.items()}
    listed = ", ".join([*legal][:_MOST_LISTED]) + ", ..." * (len(legal) > _MOST_LISTED)
    show(f"Legal moves: {listed}")
    while True:
        try:
            answer = ask("Your move (or quit): ").strip()
        except EOFError:
            show("")
            return None
        if answer in legal or _loose(answer) in loosely:
            return legal[answer] if answer in legal else loosely[_loose(answer)]
        if _loose(answer) in _QUIT:
            return None
        if answer:
            show(f"{reprlib.repr(answer)} is not a legal move. Choose from {listed}")


def _loose(text: str) -> str:
    return "".join(text.split()).casefold()
