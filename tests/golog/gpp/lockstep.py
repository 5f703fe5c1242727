"""Walks a model and the oracle through the same states."""

import collections
import re

import numpy as np
import pytest

import fastenv
from fastenv.golog import GologError
from tests.golog.gpp.oracle import FAULT, PYTHON_FUNCTIONS, Fault, Oracle
from tests.golog.gpp.sketch import assignment, spelled, text_of

STATES, ACTIONS_PER_STATE = 8, 3


def load(sketch):
    program = "main" if sketch.procedures else None
    return fastenv.golog.loads(text_of(sketch), program=program, depth=sketch.depth, functions=PYTHON_FUNCTIONS)


def open_actions(sketch, model):
    """Which instances exist is the compiler's choice, as long as it has all that the program comes to."""
    for name in model.action_names:
        if name.startswith("open("):
            amount, _, other = name[5:-1].partition(", ")
            others = (set_ for _, set_ in sketch.actions[-1].parameters[1:])
            yield (
                "open",
                (float(amount), *(v for set_ in others for v in set_.values if spelled(v, set_.kind) == other)),
            )


class Lockstep:
    """`rows` and `seen` tell what the walk came to."""

    def __init__(self, sketch, random):
        self.sketch, self.random = sketch, random
        self.rows, self.seen = [], collections.Counter()
        lines = enumerate(text_of(sketch).split("\n"), 1)
        self.lines = {int(tag[1]): number for number, line in lines if (tag := re.search(r"// tag (\d+)", line))}

    def run(self):
        self.oracle = Oracle(self.sketch)
        state, programs = self.oracle.first_state(), self.oracle.first_programs()
        try:
            self.oracle.options(programs, state)
        except Fault:
            with pytest.raises(GologError) as refusal:
                load(self.sketch)
            if "in the first state" not in str(refusal.value):
                raise refusal.value from None
            return self
        self.model = load(self.sketch).plain()
        self.oracle = Oracle(self.sketch, list(open_actions(self.sketch, self.model)))
        self.numbers = {name: number for number, name in enumerate(self.model.action_names)}
        assert len(self.numbers) == self.model.num_actions
        assert list(self.numbers)[: len(self.oracle.actions)] == list(map(self.name, self.oracle.actions))
        waiting = [(fastenv.batch.reset(self.model, 1, seed=0)[0], state, self.oracle.options(programs, state))]
        known = set()
        while waiting and len(self.rows) < STATES:
            row, state, options = waiting.pop()
            if row.tobytes() not in known:
                known.add(row.tobytes())
                self.rows.append(row)
                waiting += self.compare(row, state, options)
        return self

    def name(self, call):
        callee, arguments = call
        if not isinstance(callee, str):
            parts = [assignment(callee), *(f"{name} is {spelled(value)}" for name, value in arguments)]
            return f"assign@{self.lines[callee[-1]]}({'; '.join(parts)})"
        kinds = [set_.kind for _, set_ in self.oracle.named[callee].parameters]
        return f"{callee}({', '.join(map(spelled, arguments, kinds))})"

    def compare(self, row, state, options):
        model, oracle = self.model, self.oracle
        assert list(model.fluents(row).items()) == [(self.name(key), value) for key, value in state.items()]
        assert fastenv.batch.observe(model, [row])[0].tolist() == oracle.observation(state)
        assert model.at_goal([row])[0] == oracle.at_goal(state)
        assert fastenv.batch.terminal(model, [row])[0] == (options is None)
        mask = fastenv.batch.legal(model, [row])[0]
        assert {model.action_names[action] for action in np.flatnonzero(mask)} == set(map(self.name, options or ()))
        if options is None:
            return []
        self.compare_draws(row, np.flatnonzero(mask))
        if not mask.all():
            illegal = self.random.choice(np.flatnonzero(~mask).tolist())
            after, rewards, _ = fastenv.batch.step(model, [row], [illegal], seed=0)
            assert (after[0].tolist(), rewards[0]) == (row.tolist(), -100)
            self.seen["illegal"] += 1
        tried = self.random.sample(sorted(options, key=self.name), min(len(options), ACTIONS_PER_STATE))
        return [reached for action in tried for reached in self.step(row, state, action, options[action])]

    def compare_draws(self, row, legal):
        model = self.model
        for bits in (0, 2**32 - 1, len(self.rows) * 0x9E3779B9 % 2**32) if model.program is None else ():
            action, drawn, stepped = model.legal.shortcuts.draw(model.params, row, bits), row.copy(), row.copy()
            assert action == legal[bits * len(legal) >> 32]
            with np.errstate(all="ignore"):
                result = model.legal.shortcuts.step_drawn(model.params, drawn, action, 0)
                assert repr(result) == repr(model.step(model.params, stepped, action, 0))
            assert model.layout.unpack(drawn) == model.layout.unpack(stepped)

    def step(self, row, state, action, programs):
        model, number = self.model, self.numbers[self.name(action)]
        expected, found, judged, reached = collections.Counter(), collections.Counter(), {}, []
        for share, after in self.oracle.successors(action, state):
            key = FAULT if after == FAULT else tuple(after.values())
            if key != FAULT and key not in judged:
                try:
                    judged[key] = after, self.oracle.reward(action, after), self.oracle.options(programs, after)
                except Fault:
                    key = FAULT
            expected[key] += share
        probability = model.outcomes.step_probability or (lambda *_: 1.0)
        for outcome in range(model.outcomes.per_step):
            share, successor = probability(model.params, row, number, outcome), row.copy()
            assert share >= 0
            if share > 0:
                reward, fault = model.step(model.params, successor, number, outcome)
                key = FAULT if fault else tuple(model.fluents(successor).values())
                found[key] += share
                assert key in expected, (self.name(action), fault and model.faults[fault - 1])
                if not fault:
                    assert reward == pytest.approx(judged[key][1])
                    assert model.terminal(model.params, successor) == (judged[key][2] is None)
                    reached.append((successor, judged[key][0], judged[key][2]))
        assert dict(found) == pytest.approx(dict(expected)), self.name(action)
        self.seen.update(step=1, fault=FAULT in found, chance=len(found) > 1, open_choice=len(programs or ()) > 1)
        return reached
