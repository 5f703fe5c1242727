"""Domains of any size, each with about `actions` ground actions."""

import math


def blocks(actions):
    count = math.isqrt(actions)
    return f"""
    symbol domain block = {{{", ".join(f"b{n}" for n in range(count))}}}
    symbol domain spot = block | {{floor}}
    spot fluent under(block b) {{ initially: (b) = floor; }}
    bool function free(spot s) = s == floor | !exists(block b) under(b) == s
    action move(block b, spot to) {{
        precondition: b != to & under(b) != to & free(b) & free(to)
        effect: under(b) = to;
    }}
    """


def cells(actions):
    return f"""
    number domain cell = 0..{actions - 1}
    bool fluent painted(cell c) {{ initially: (c) = false; }}
    action paint(cell c) {{ precondition: !painted(c) effect: painted(c) = true; }}
    bool function goal() = forall(cell c) painted(c)
    """


def roads(actions):
    towns = math.isqrt(actions)
    return f"""
    number domain town = 0..{towns - 1}
    bool fluent road(town a, town b) {{ initially: (a, b) = (a + 1) % {towns} == b | 3 * a % {towns} == b; }}
    bool fluent used(town a, town b) {{ initially: (a, b) = false; }}
    town fluent at() {{ initially: () = 0; }}
    action drive(town a, town b) {{
        precondition: at() == a & road(a, b) & !used(a, b)
        effect: at() = b; used(a, b) = true;
    }}
    """


def picks(actions):
    return (
        cells(actions)
        + "procedure main() { while (!goal()) pick (cell c) { test(c % 3 == 0 | painted(0)); paint(c); } }"
    )


def pairs(actions):
    """A position of the program for each cell."""
    return cells(actions) + "procedure main() { while (true) pick (cell c) { paint(c); paint(c + 1); } }"


def walk(actions):
    """An argument that depends on the state."""
    return f"""
    number domain cell = 0..{actions - 1}
    cell fluent at() {{ initially: () = 0; }}
    action go(cell c) {{ effect: at() = c; }}
    procedure main() {{ while (true) choose {{ go(at() + 1); go(at() - 1); }} }}
    """


def sweep(actions):
    """An effect on every cell."""
    return cells(actions) + "action shift() { effect: forall (cell c) if (c > 0) painted(c) = painted(c - 1); }"


SHAPES = [blocks, cells, roads, picks, pairs, walk, sweep]
