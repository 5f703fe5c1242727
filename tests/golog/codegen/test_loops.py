"""The forms that only large domains take, compiled and plain, beside the same rules in NumPy."""

import dataclasses
import functools

import numpy as np
import pytest

import fastenv
from fastenv import backend, batch
from fastenv.backend.masks import random_action
from fastenv.model import ModelFault
from tests.golog.gpp.driving import after, plain

SIDE, ITEMS, KINDS, BINS = 13, 270, 40, 14
RANDOM = np.random.default_rng(0)
NEEDS, SUPPLIES, WANTS = (RANDOM.random((ITEMS, size)) < 1 / size for size in (ITEMS, KINDS, KINDS))
TEXT = f"""
number domain line = 0..{SIDE - 1}  number domain item = 0..{ITEMS - 1}  number domain kind = 0..{KINDS - 1}
number domain bin = 0..{BINS - 1}  number domain small = 0..20  number domain large = 0..300
bool fluent lit(line x, line y) {{ initially: (x, y) = false; }}
bool fluent owned(item i) {{ initially: (i) = false; }}
small fluent few(bin b) {{ initially: (b) = 1; }}
large fluent many(bin b) {{ initially: (b) = 0; }}
action press(line x) {{ effect: forall (line u, line v) if (u == x | v == x) lit(u, v) = !lit(u, v); }}
action buy(item i) {{
    precondition: !owned(i) & (forall(item j) needs(i, j) -> owned(j))
        & forall(kind k) wants(i, k) -> exists(item j) supplies(j, k) & owned(j)
    effect: owned(i) = true;
}}
action pour(small s) {{
    precondition: exists(bin b) few(b) == s & many(b) < 200
    effect: forall (bin b) if (few(b) == s & many(b) < 200) {{ few(b) = 0; many(b) += s; }}
}}
"""


@functools.cache
def compiled():
    return fastenv.golog.loads(TEXT, functions={"needs": NEEDS.item, "supplies": SUPPLIES.item, "wants": WANTS.item})


def row_of(lit, owned, few, many):
    values = [*lit.ravel().tolist(), *owned.tolist(), *few.tolist(), *many.tolist()]
    return compiled().state(dict(zip(compiled().fluent_names, values, strict=True)))


def mask_of(lit, owned, few, many):
    buys = ~owned & ~(NEEDS & ~owned).any(axis=1) & ~(WANTS & ~SUPPLIES[owned].any(axis=0)).any(axis=1)
    return np.concatenate([np.ones(SIDE, bool), buys, np.isin(np.arange(21), few[many < 200])])


def successor(action, lit, owned, few, many):
    if action < SIDE:
        return lit ^ (np.indices(lit.shape) == action).any(axis=0), owned, few, many
    if action < SIDE + ITEMS:
        return lit, owned | (np.arange(ITEMS) == action - SIDE), few, many
    poured = (few == action - SIDE - ITEMS) & (many < 200)
    return lit, owned, few * ~poured, many + few * poured


@pytest.mark.parametrize(("form", "rounds"), [("compiled", 10), ("plain", 1)])
def test_masks_steps_and_draws(form, rounds):
    model, random = compiled() if form == "compiled" else compiled().plain(), np.random.default_rng(1)
    assert all(part in model.source for part in ("set_bits_once(after", ", 8)  #", ", 16)  #", "] = v", "for chunk"))
    for _ in range(rounds):
        state = (
            random.random((SIDE, SIDE)) < 0.5,
            random.random(ITEMS) < 0.3,
            *random.integers([[21], [301]], size=(2, BINS)),
        )
        row, mask, actions = row_of(*state), mask_of(*state), np.arange(model.num_actions)
        assert batch.legal(model, [row])[0].tolist() == mask.tolist()
        sizes = zip(
            [*state[0].flat, *state[1], *state[2], *state[3]],
            [2] * (SIDE**2 + ITEMS) + [21] * BINS + [301] * BINS,
            strict=True,
        )
        assert batch.observe(model, [row])[0].tolist() == [
            code == value for value, size in sizes for code in range(size)
        ]
        rows, rewards, _ = batch.step(model, [row] * len(actions), actions, seed=0)
        assert (rewards != -100).tolist() == mask.tolist() and (rows[~mask] == row).all()
        for action in np.flatnonzero(mask):
            assert rows[action].tolist() == row_of(*successor(action, *state)).tolist()
        arguments = row, np.zeros(len(mask), np.int8)
        draw = backend.bind(random_action, model, *arguments, 0)
        for bits in random.integers(2**32, size=5).tolist():
            assert draw(backend.rules(model), *arguments, bits) == np.flatnonzero(mask)[bits * mask.sum() >> 32]


def test_the_spare_bits_of_a_widened_field_must_be_clear():
    model, row = compiled().plain(), compiled().state()
    position = model.layout.positions[model.fluent_names.index("few(3)")] + 6
    row[position // 32] |= 1 << position % 32
    with pytest.raises(ValueError, match="not a state"):
        batch.legal(model, [row])


@pytest.mark.parametrize(("cell", "clashes"), [(0, False), (41, True), (42, False), (99, True)])
def test_writes_of_whole_words_clash_only_where_they_differ(cell, clashes):
    model = plain("""
    number domain cell = 0..99
    bool fluent odd() { initially: () = false; }
    bool fluent on(cell c) { initially: (c) = false; }
    action set(cell d) { effect: odd() = true; on(d) = false; forall (cell c) on(c) = c % 2 == 1; }""")
    if clashes:
        with pytest.raises(ModelFault, match="two different values"):
            after(model, f"set({cell})")
    else:
        assert list(model.fluents(after(model, f"set({cell})")).values()) == [True] + [False, True] * 50


def test_tables_of_a_relation_hold_a_bit_for_each_pair():
    assert len(compiled().params.integers) < 6 * (NEEDS.size + SUPPLIES.size + WANTS.size) / 32


def test_a_value_that_cannot_leave_its_domain_has_no_fault():
    assert compiled().faults == tuple(fault for fault in compiled().faults if "buy" not in fault)


@pytest.mark.parametrize("replaced", ["legal", "step"])
def test_shortcuts_do_not_outlast_the_rules_that_they_stand_for(replaced):
    model = compiled().plain()
    changed = dataclasses.replace(model, **{replaced: functools.partial(getattr(model, replaced))})
    assert backend.rules(model).has_shortcuts and not backend.rules(changed).has_shortcuts
