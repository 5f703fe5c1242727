"""Golog domains of four shapes, at any size. `peers/golog_by_hand.py` has the same rules, written for speed."""

import dataclasses

import numpy as np

import fastenv
from fastenv.golog import GologAction, GologState


@dataclasses.dataclass
class Logistics:
    """Ternary actions over a static relation. Few of the many actions are legal."""

    trucks: int = 4
    parcels: int = 12
    cities: int = 16

    def __post_init__(self):
        random, ring = np.random.default_rng(0), np.roll(np.eye(self.cities, dtype=bool), 1, axis=1)
        roads = ring | (random.random(ring.shape) < 1 / self.cities)
        self.roads = (roads | roads.T) & ~np.eye(self.cities, dtype=bool)
        self.garages = random.integers(self.cities, size=self.trucks)
        self.origins = random.integers(self.cities, size=self.parcels)
        self.destinations = (self.origins + random.integers(1, self.cities, size=self.parcels)) % self.cities

    def text(self):
        return f"""
        symbol domain city = {_names("c", self.cities)}
        symbol domain truck = {_names("t", self.trucks)}
        symbol domain parcel = {_names("p", self.parcels)}
        symbol domain place = city | truck
        bool fluent road(city a, city b) {{
            initially: (a, b) = false; {" ".join(f"(c{a}, c{b}) = true;" for a, b in np.argwhere(self.roads))}
        }}
        city fluent where(truck t) {{ initially: {" ".join(f"(t{t}) = c{c};" for t, c in enumerate(self.garages))} }}
        place fluent at(parcel p) {{ initially: {" ".join(f"(p{p}) = c{c};" for p, c in enumerate(self.origins))} }}
        action load(parcel p, truck t, city c) {{ precondition: at(p) == c & where(t) == c effect: at(p) = t; }}
        action unload(parcel p, truck t, city c) {{ precondition: at(p) == t & where(t) == c effect: at(p) = c; }}
        action drive(truck t, city a, city b) {{ precondition: where(t) == a & road(a, b) effect: where(t) = b; }}
        bool function goal() = {" & ".join(f"at(p{p}) == c{c}" for p, c in enumerate(self.destinations))}
        procedure main() {{
            search while (!goal()) pick (truck t, city c) {{
                test(where(t) == c);
                choose {{ pick (parcel p) choose {{ load(p, t, c); unload(p, t, c); }} pick (city b) drive(t, c, b); }}
            }}
        }}
        """

    def model(self):
        return fastenv.golog.loads(self.text(), name="logistics")


STEPS = {"north": (0, -1), "east": (1, 0), "south": (0, 1), "west": (-1, 0)}


@dataclasses.dataclass
class Sokoban:
    """Arithmetic on integer fluents, and four actions."""

    side: int = 10
    boxes: int = 5

    def __post_init__(self):
        random, inner = np.random.default_rng(1), self.side - 4
        x, y = np.divmod(random.permutation(inner**2), inner)
        self.start, *cells = zip((x + 2).tolist(), (y + 2).tolist(), strict=True)
        self.starts, self.targets = cells[: self.boxes], cells[self.boxes : 2 * self.boxes]
        self.walls = np.pad(np.zeros((self.side - 2,) * 2, bool), 1, constant_values=True)
        for cell in cells[2 * self.boxes :][: inner**2 // 8]:
            self.walls[cell] = True

    def text(self):
        def listed(cells):
            return " ".join(f"({x}, {y}) = true;" for x, y in cells)

        def coordinates(axis):
            return " ".join(f"(b{box}) = {cell[axis]};" for box, cell in enumerate(self.starts))

        return f"""
        number domain line = 0..{self.side - 1}
        symbol domain box = {_names("b", self.boxes)}
        symbol domain way = {{north, east, south, west}}
        bool fluent wall(line x, line y) {{ initially: (x, y) = false; {listed(np.argwhere(self.walls))} }}
        bool fluent target(line x, line y) {{ initially: (x, y) = false; {listed(self.targets)} }}
        line fluent px() {{ initially: () = {self.start[0]}; }}
        line fluent py() {{ initially: () = {self.start[1]}; }}
        line fluent bx(box b) {{ initially: {coordinates(0)} }}
        line fluent by(box b) {{ initially: {coordinates(1)} }}
        number function dx(way w) = if (w == east) 1 else if (w == west) -1 else 0
        number function dy(way w) = if (w == south) 1 else if (w == north) -1 else 0
        bool function taken(number x, number y) = exists(box b) bx(b) == x & by(b) == y
        action move(way w) {{
        precondition:
            !wall(px() + dx(w), py() + dy(w)) & (taken(px() + dx(w), py() + dy(w))
                -> !wall(px() + 2 * dx(w), py() + 2 * dy(w)) & !taken(px() + 2 * dx(w), py() + 2 * dy(w)))
        effect:
            px() += dx(w);
            py() += dy(w);
            forall (box b) if (bx(b) == px() + dx(w) & by(b) == py() + dy(w)) {{ bx(b) += dx(w); by(b) += dy(w); }}
        }}
        bool function goal() = forall(box b) target(bx(b), by(b))
        procedure main() {{ search while (!goal()) pick (way w) move(w); }}
        """

    def model(self):
        return fastenv.golog.loads(self.text(), name="sokoban")

    def callbacks(self):
        """With the fluents of the text, in its order."""
        state, boxes, lines = GologState(), range(self.boxes), range(self.side)
        walls, targets = {(int(x), int(y)) for x, y in np.argwhere(self.walls)}, set(self.targets)
        for name, cells in (("wall", walls), ("target", targets)):
            for cell in np.ndindex(self.walls.shape):
                state.add_fluent(f"{name}{cell}", [False, True], cell in cells)
        for axis, name in enumerate("xy"):
            state.add_fluent(f"p{name}", lines, self.start[axis])
        for axis, name in enumerate("xy"):
            for box in boxes:
                state.add_fluent(f"b{name}({box})", lines, self.starts[box][axis])

        def ahead(state, way, distance):
            dx, dy = STEPS[way]
            return state.fluents["px"].value + distance * dx, state.fluents["py"].value + distance * dy

        def cell_of(state, box):
            return state.fluents[f"bx({box})"].value, state.fluents[f"by({box})"].value

        def taken(state, cell):
            return any(cell_of(state, box) == cell for box in boxes)

        def can_move(state, way):
            near, far = ahead(state, way, 1), ahead(state, way, 2)
            return near not in walls and not (taken(state, near) and (far in walls or taken(state, far)))

        def move(state, way):
            near, far = ahead(state, way, 1), ahead(state, way, 2)
            for box in boxes:
                if cell_of(state, box) == near:
                    state.fluents[f"bx({box})"].set_value(far[0])
                    state.fluents[f"by({box})"].set_value(far[1])
            state.fluents["px"].set_value(near[0])
            state.fluents["py"].set_value(near[1])

        return {
            "initial_state": state,
            "goal_function": lambda state: all(cell_of(state, box) in targets for box in boxes),
            "actions": [GologAction("move", can_move, move, [list(STEPS)])],
        }


@dataclasses.dataclass
class Packages:
    """Many boolean fluents, and nested quantifiers over static relations."""

    packages: int = 96
    features: int = 24

    def __post_init__(self):
        random, count = np.random.default_rng(2), self.packages
        self.needs = np.tril(random.random((count, count)) < 3 / count, -1)
        self.provides = random.random((count, self.features)) < 4 / count
        self.provides[np.arange(self.features), np.arange(self.features)] = True
        self.wants = np.tril(random.random((count, self.features)) < 1 / self.features, -1)

    def text(self):
        return f"""
        number domain package = 0..{self.packages - 1}
        number domain feature = 0..{self.features - 1}
        bool fluent installed(package p) {{ initially: (p) = false; }}
        action install(package p) {{
        precondition:
            !installed(p) & (forall(package q) needs(p, q) -> installed(q))
                & forall(feature f) wants(p, f) -> exists(package q) provides(q, f) & installed(q)
        effect: installed(p) = true;
        }}
        action remove(package p) {{
        precondition: installed(p) & !exists(package q) needs(q, p) & installed(q)
        effect: installed(p) = false;
        }}
        bool function goal() = forall(package p) installed(p)
        procedure main() {{ while (!goal()) pick (package p) install(p); }}
        """

    def functions(self):
        return {name: getattr(self, name).item for name in ("needs", "provides", "wants")}

    def model(self):
        return fastenv.golog.loads(self.text(), name="packages", functions=self.functions())


@dataclasses.dataclass
class LightsOut:
    """An effect on every cell, which changes five."""

    side: int = 10

    def text(self):
        return f"""
        number domain line = 0..{self.side - 1}
        bool fluent lit(line x, line y) {{ initially: (x, y) = true; }}
        number function gap(line a, line b) = if (a < b) b - a else a - b
        action press(line x, line y) {{
            effect: forall (line u, line v) if (gap(x, u) + gap(y, v) <= 1) lit(u, v) = !lit(u, v);
        }}
        bool function goal() = !exists(line x, line y) lit(x, y)
        procedure main() {{ search while (!goal()) pick (line x, line y) press(x, y); }}
        """

    def model(self):
        return fastenv.golog.loads(self.text(), name="lights out")


def _names(letter, count):
    return "{" + ", ".join(f"{letter}{number}" for number in range(count)) + "}"
