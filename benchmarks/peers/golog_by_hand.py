"""The domains of `golog_shapes.py` as hand-written models, with the same actions, rewards and observations.

Each keeps what makes its steps cheap, such as a grid of boxes or a count of parcels delivered.
"""

import numpy as np
from gymnasium import spaces

import fastenv
from benchmarks.golog_shapes import STEPS
from fastenv.backend.scalars import scratch

ILLEGAL = -100.0


def _model(name, first, actions, observed, **functions):
    """The last word of a state counts what is left to do."""

    def reset(params, state, chance):
        for index in range(len(first)):
            state[index] = first[index]

    return fastenv.Model(
        name=f"{name} by hand",
        state_width=len(first),
        state_dtype=first.dtype,
        action_names=list(map(str, range(actions))),
        observation_space=spaces.Box(0, 1, (observed,), np.int32),
        reset=reset,
        outcomes=fastenv.Outcomes(),
        max_episode_steps=1000,
        **{"terminal": lambda params, state: state[len(first) - 1] == 0} | functions,
    )


def _one_hot_places(flags):
    return (2 * np.arange(flags.size) + flags.ravel()).astype(np.uint32)


def logistics(shape):
    trucks, parcels, cities, roads, destinations = (
        getattr(shape, name) for name in ("trucks", "parcels", "cities", "roads", "destinations")
    )
    loads, static = parcels * trucks * cities, _one_hot_places(roads)
    neighbours, firsts = np.nonzero(roads)[1].copy(), np.cumsum([0, *roads.sum(axis=1)])

    def legal(params, state, mask):
        for parcel in range(parcels):
            place = state[trucks + parcel]
            if place >= cities:
                mask[loads + (parcel * trucks + place - cities) * cities + state[place - cities]] = 1
            else:
                for truck in range(trucks):
                    mask[(parcel * trucks + truck) * cities + place] = state[truck] == place
        for truck in range(trucks):
            city = state[truck]
            for index in range(firsts[city], firsts[city + 1]):
                mask[2 * loads + (truck * cities + city) * cities + neighbours[index]] = 1

    def step(params, state, action, outcome):
        if action >= 2 * loads:
            rest, to = divmod(action - 2 * loads, cities)
            truck, city = divmod(rest, cities)
            if state[truck] != city or not roads[city, to]:
                return ILLEGAL, 0
            state[truck] = to
            return -1.0, 0
        rest, city = divmod(action % loads, cities)
        parcel, truck = divmod(rest, trucks)
        before, after = (city, cities + truck) if action < loads else (cities + truck, city)
        if state[truck] != city or state[trucks + parcel] != before:
            return ILLEGAL, 0
        state[trucks + parcel] = after
        state[trucks + parcels] += int(before == destinations[parcel]) - int(after == destinations[parcel])
        return -1.0 if state[trucks + parcels] else 100.0, 0

    def observe(params, state, observation):
        for place in static:
            observation[place] = 1
        for truck in range(trucks):
            observation[2 * len(static) + truck * cities + state[truck]] = 1
        for parcel in range(parcels):
            observation[2 * len(static) + trucks * cities + parcel * (cities + trucks) + state[trucks + parcel]] = 1

    first = np.array([*shape.garages, *shape.origins, parcels], np.int16)
    observed = 2 * len(static) + trucks * cities + parcels * (cities + trucks)
    actions = 2 * loads + trucks * cities**2
    return _model("logistics", first, actions, observed, legal=legal, step=step, observe=observe)


def sokoban(shape):
    side, boxes, walls, targets = shape.side, shape.boxes, shape.walls.ravel(), np.zeros(shape.side**2, bool)
    targets[[x * side + y for x, y in shape.targets]] = True
    strides, static = tuple(x * side + y for x, y in STEPS.values()), _one_hot_places(np.append(walls, targets))

    def taken(state, cell):
        found = False
        for box in range(boxes):
            found |= state[1 + box] == cell
        return found

    def can_move(state, stride):
        near, far = state[0] + stride, state[0] + 2 * stride
        return not walls[near] and not (taken(state, near) and (walls[far] or taken(state, far)))

    def legal(params, state, mask):
        for way in range(4):
            mask[way] = can_move(state, strides[way])

    def step(params, state, action, outcome):
        stride = strides[action]
        if not can_move(state, stride):
            return ILLEGAL, 0
        state[0] = near = state[0] + stride
        for box in range(boxes):
            if state[1 + box] == near:
                state[1 + box] = near + stride
                state[1 + boxes] += int(targets[near]) - int(targets[near + stride])
        return -1.0 if state[1 + boxes] else 100.0, 0

    def observe(params, state, observation):
        for place in static:
            observation[place] = 1
        rest = observation[2 * len(static) :]
        rest[state[0] // side] = rest[side + state[0] % side] = 1
        for box in range(boxes):
            rest[(2 + box) * side + state[1 + box] // side] = rest[(2 + boxes + box) * side + state[1 + box] % side] = 1

    first = np.array([*(x * side + y for x, y in (shape.start, *shape.starts)), boxes], np.int16)
    observed = 2 * len(static) + 2 * side * (1 + boxes)
    return _model("sokoban", first, 4, observed, legal=legal, step=step, observe=observe)


def _words(flags):
    """The last axis as bits of 64-bit words."""
    padded = np.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % 64)])
    return np.ascontiguousarray(np.packbits(padded, axis=-1, bitorder="little")).view(np.int64)


def _observe_bits(count):
    def observe(params, state, observation):
        for bit in range(count):
            observation[2 * bit + (state[bit >> 6] >> (bit & 63) & 1)] = 1

    return observe


def packages(shape):
    count, features = shape.packages, shape.features
    needs, needed_by, providers, wants = map(_words, (shape.needs, shape.needs.T, shape.provides.T, shape.wants))
    words, feature_words = needs.shape[1], wants.shape[1]
    room = 2 * feature_words

    def write_missing(state, missing):
        for feature in range(features):
            found = 0
            for word in range(words):
                found |= providers[feature, word] & state[word]
            missing[feature >> 6] |= int(found == 0) << (feature & 63)

    def can_install(state, package, missing):
        lacks = state[package >> 6] >> (package & 63) & 1
        for word in range(words):
            lacks |= needs[package, word] & ~state[word]
        for word in range(feature_words):
            lacks |= wants[package, word] & missing[word]
        return lacks == 0

    def can_remove(state, package):
        blocks = ~state[package >> 6] >> (package & 63) & 1
        for word in range(words):
            blocks |= needed_by[package, word] & state[word]
        return blocks == 0

    def legal(params, state, mask):
        missing = scratch(room).view(np.int64)
        write_missing(state, missing)
        for package in range(count):
            mask[package], mask[count + package] = can_install(state, package, missing), can_remove(state, package)

    def step(params, state, action, outcome):
        package, missing = action % count, scratch(room).view(np.int64)
        if action < count:
            write_missing(state, missing)
        if not (can_install(state, package, missing) if action < count else can_remove(state, package)):
            return ILLEGAL, 0
        state[package >> 6] ^= 1 << (package & 63)
        state[words] += -1 if action < count else 1
        return -1.0 if state[words] else 100.0, 0

    first = np.array([0] * words + [count], np.int64)
    return _model("packages", first, 2 * count, 2 * count, legal=legal, step=step, observe=_observe_bits(count))


def lights_out(shape):
    x, y = np.divmod(np.arange(shape.side**2), shape.side)
    flips = _words(abs(x - x[:, None]) + abs(y - y[:, None]) <= 1)
    count, words = flips.shape

    def step(params, state, action, outcome):
        lit = 0
        for word in range(words):
            state[word] ^= flips[action, word]
            lit |= state[word]
        state[words] = lit != 0
        return -1.0 if lit else 100.0, 0

    first = np.append(_words(np.ones(count, bool)), 1)
    return _model("lights out", first, count, 2 * count, step=step, observe=_observe_bits(count))
