"""An episode of a machine, as the messages that pass between the agent and its peer."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from fastenv.tcp.protocol import Machine

NOTHING = "x"
# RFC 793 labels an edge "event/what is sent", and machines with no peer name their actions so.
_EVENT_AND_REPLY = re.compile(rf"(?P<event>[^/]+)/(?:{NOTHING}|se?nd_(?P<reply>.+))")


class Message(NamedTuple):
    state: str  # the agent's, before the message
    kind: Literal["sent", "received", "local"]
    label: str


def opening(machine: Machine, state: str) -> list[Message]:
    """What the peer sent at the reset, given the state in which the episode began."""
    return _answer(machine.start, [sends for _, sends, to in machine.answers(machine.start) if to == state])


def messages(machine: Machine, state: str, action: str, to: str) -> list[Message]:
    """The messages of one step, in order."""
    steps = [step for _, step in machine.steps(state, action) if step.to == to]
    moved_to = steps[0].moved_to
    return [*_move(state, action, moved_to != state), *_answer(moved_to, [step.answer for step in steps])]


def _move(state: str, action: str, has_effect: bool) -> Iterator[Message]:
    if action == NOTHING:
        yield Message(state, "local", "waits")
    elif not (parts := _EVENT_AND_REPLY.fullmatch(action)):
        yield Message(state, "sent", action)
    elif not has_effect:
        yield Message(state, "local", f"{action}: no effect")
    else:
        event = parts["event"]
        yield Message(state, "received" if event.startswith("rcv_") else "local", event.removeprefix("rcv_"))
        if parts["reply"]:
            yield Message(state, "sent", parts["reply"])


def _answer(state: str, candidates: Iterable[str | None]) -> list[Message]:
    """A state does not show which of the peer's moves led to it, so all that could have are named."""
    labels = list(dict.fromkeys(candidates))
    if labels == [None]:
        return []
    return [Message(state, "received", " or ".join(label or "nothing" for label in labels))]
