"""The kernel of a rollout that runs the model's own rules. A walk is one episode under way.

Several walks take their steps in turn. The processor overlaps them, and need not guess when each will end.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.registers import copy_record
from fastenv.backend.simd import WIDTH, append_lanes, record, span
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules
from fastenv.rollouts import totals
from fastenv.rollouts.choosing import Chooser
from fastenv.rollouts.results import Share

MOST_WALKS = 64
NOT_REPEATED = -101  # in place of a fault


def walk_fields(model: Model) -> dict[str, Any]:
    return {
        "episode": np.int64,
        "low": np.int64,  # of its key
        "step": np.int64,  # the latest, where the reset is 0
        "earned": np.float64,
        "answer": np.float64,  # the action, if it was refused
        "state": (model.state_dtype, (model.state_width,)),
    }


def make_tally() -> Any:
    """The episodes `begun`, the leading walks that are `busy`, and which of those are `over`."""
    return record(begun=np.int64, busy=np.int64, over=(np.uint32, MOST_WALKS), queue=(np.uint32, MOST_WALKS + WIDTH))


def play_together(
    rules: Rules, chooser: Chooser, share: Share, walks: NDArray[np.void], tally: Any, budget: int
) -> tuple[int, int]:
    """Go on for about `budget` steps and resets. Returns a fault and its walk, or zeros."""
    busy, begun = tally.busy, tally.begun
    while budget > 0 and (busy or begun < share.episodes):
        ended, budget = 0, budget - busy
        for lane in range(busy):
            fault = take_step(rules, chooser, share, walks[lane])
            if fault:
                return fault, lane
            tally.over[lane] = is_over(rules, share, walks[lane])
        for group in range((busy + WIDTH - 1) // WIDTH):  # apart, or each step would wait for the one before
            at = span(group, WIDTH)
            ended, tally.over[at] = append_lanes(tally.queue, ended, tally.over[at] != 0, group * WIDTH), 0
        for position in range(ended):  # from the last, whose place is the first to be filled
            lane, busy = tally.queue[np.uint64(ended - 1 - position)], busy - 1
            fault = finish(rules, share, walks[lane])
            if fault:
                return fault, np.int64(lane)  # type: ignore[return-value]
            copy_record(walks[np.uint64(busy)], walks[lane])
        for _ in range(min(len(walks) - busy, share.episodes - begun)):
            walk, budget = walks[np.uint64(busy)], budget - 1
            fault, begun = begin(rules, share, walk, begun), begun + 1
            over = not fault and is_over(rules, share, walk)
            fault = finish(rules, share, walk) if over else fault
            if fault:
                return fault, busy
            busy += int(not over)
    tally.busy, tally.begun = busy, begun
    return 0, 0


def begin(rules: Rules, share: Share, walk: Any, episode: int) -> int:
    """This and the other stages return a fault, or 0."""
    walk["episode"], walk["step"], walk["earned"] = episode, 0, 0.0
    walk["low"] = random.later_episode(share.low, int(episode))
    return contract.start(rules, walk["state"], walk["low"], share.high)


def take_step(rules: Rules, chooser: Chooser, share: Share, walk: Any) -> int:
    state, step, low = walk["state"], int(walk["step"]) + 1, int(walk["low"])
    walk["step"] = step
    action, fault = chooser.choose(rules, chooser, walk, low, share.high, random.clock_at(step))
    if fault:
        return fault
    sign = 1.0 if rules.player(rules.params, state) == 0 else -1.0
    entry = share.offsets[walk["episode"]] + step - 1 if share.recording else 0
    if share.recording:
        contract.copy_row(state, share.states[entry])
    reward, fault = contract.advance_live(rules, state, action, low, share.high, step)
    walk["earned"] += sign * np.float64(np.float32(reward))
    if share.recording:
        share.actions[entry], share.rewards[entry] = action, reward
    if fault:
        walk["answer"] = action
    return fault


def is_over(rules: Rules, share: Share, walk: Any) -> bool:
    """A recording has room only for the steps of the first playing."""
    last = share.lengths[walk["episode"]] if share.recording else share.limit
    return bool(rules.terminal(rules.params, walk["state"])) | (walk["step"] == last)


def finish(rules: Rules, share: Share, walk: Any) -> int:
    episode, steps = np.uint64(walk["episode"]), walk["step"]
    if share.recording:
        if steps != share.lengths[episode] or not (steps == share.limit or rules.terminal(rules.params, walk["state"])):
            return NOT_REPEATED
        contract.copy_row(walk["state"], share.final_states[episode])
    totals.add(share.total_return, walk["earned"])
    share.total_steps[0] += steps
    if len(share.returns):
        share.returns[episode], share.lengths[episode] = walk["earned"], steps
    return 0
