"""Printing an episode: as an exchange of messages for a machine, and otherwise as a list of steps."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastenv.cli import terminal

if TYPE_CHECKING:
    from fastenv.runs import Episode
    from fastenv.runs.episode import Step
    from fastenv.tcp import Machine
    from fastenv.tcp.exchange import Message

MOST_STEPS_SHOWN = 30
_WIRE = 28  # letters from the client to the server


def show(episode: "Episode", machine: "Machine | None") -> None:
    """A step that repeats is shown once, with the number of times."""
    stretches = [(step, len(list(same))) for step, same in itertools.groupby(episode.steps)]
    shown, hidden = stretches[:MOST_STEPS_SHOWN], sum(times for _, times in stretches[MOST_STEPS_SHOWN:])
    if machine and shown:
        terminal.table(
            ["state", "client" + "server".rjust(_WIRE - len("client"))], ["reward"], _exchange(machine, shown)
        )
    elif shown:
        rows = ([step.state, step.action, step.to, _reward(step, times)] for step, times in shown)
        terminal.table(["state", "action", "next state"], ["reward"], rows)
    if hidden:
        terminal.say(f"... and {terminal.counted(hidden, 'more step')}")
    ending = "Terminated" if episode.terminated else "Truncated"
    steps = terminal.counted(len(episode.steps), "step")
    terminal.say(f"{ending} in {episode.last_state} after {steps}, with return {episode.total:g}.")


def _exchange(machine: "Machine", stretches: "list[tuple[Step, int]]") -> Iterator[list[str]]:
    from fastenv.tcp import exchange

    for message in exchange.opening(machine, stretches[0][0].state):
        yield [message.state, _arrow(message), ""]
    for step, times in stretches:
        messages = exchange.messages(machine, step.state, step.action, step.to)
        for index, message in enumerate(messages):
            repeated = index > 0 and message.state == messages[index - 1].state
            reward = _reward(step, times) if index == len(messages) - 1 else ""
            yield ["" if repeated else message.state, _arrow(message), reward]


def _arrow(message: "Message") -> str:
    if message.kind == "local":
        return f"({message.label})"
    shaft = f" {message.label} ".center(_WIRE - 1, "-")
    return f"{shaft}>" if message.kind == "sent" else f"<{shaft}"


def _reward(step: "Step", times: int) -> str:
    return f"{times:,} x " * (times > 1) + f"{step.reward:g}"
