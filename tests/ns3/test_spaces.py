"""Values of every space, there and back."""

import math
import subprocess

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fastenv
from fastenv.ns3 import SimulationError

DTYPES = {f"{kind}int{bits}_t": f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)}
DTYPES |= {"bool": "bool", "float": "float32", "double": "float64"}


def box(name, shape):
    words = ",".join(map(str, ["B", name, len(shape), *shape]))
    elements = arrays.from_dtype(np.dtype(DTYPES[name]), allow_nan=False)
    return words, arrays.arrays(DTYPES[name], shape, elements=elements)


def in_tuple(items):
    return ",".join(["T", str(len(items)), *(words for words, _ in items)]), st.tuples(*(values for _, values in items))


def in_dict(items):
    words = ",".join(["M", str(len(items)), *(f"{key},{words}" for key, (words, _) in items.items())])
    return words, st.fixed_dictionaries({key: values for key, (_, values) in items.items()})


LEAVES = st.builds(box, st.sampled_from(list(DTYPES)), arrays.array_shapes(min_dims=0, max_dims=3, max_side=4))
LEAVES |= st.integers(1, 1000).map(lambda n: (f"D,{n}", st.integers(0, n - 1)))
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(in_tuple)
        | st.dictionaries(st.text('ab"\\é{', min_size=1, max_size=3), inner, min_size=1, max_size=3).map(in_dict)
    ),
    max_leaves=5,
)


@given(SPACES, st.booleans(), st.data())
def test_any_action_comes_back_as_it_was_sent(probe, space, copy, data):
    words, values = space
    settings, sent = {"mode": "echo", "space": words}, [data.draw(values) for _ in range(3)]
    with fastenv.ns3.Env(probe, settings=settings, copy=copy) as env:
        env.reset()
        for action in sent:
            assert data_equivalence(env.step(action)[0], action, exact=True)
    envs = fastenv.ns3.VectorEnv(probe, 3, settings=settings, copy=copy)
    envs.reset()
    batch = concatenate(envs.single_action_space, sent, create_empty_array(envs.single_action_space, 3))
    assert data_equivalence(envs.step(batch)[0], batch, exact=True)
    envs.close()


def test_a_box_keeps_its_shape_and_takes_ns3_ais_flat_lists(make):
    env = make(mode="echo", space="B,float,2,2,3")
    assert env.observation_space == spaces.Box(-1e30, 1e30, (2, 3), np.float32)
    env.reset()
    assert env.step([0.5, 1, 2, 3, 4, -5.25])[0].tolist() == [[0.5, 1, 2], [3, 4, -5.25]]


def test_long_doubles_keep_their_digits(make):
    env = make(mode="echo", space="B,long_double,1,1")
    env.reset()
    value = np.longdouble(1) / 3
    assert env.step([value])[0][0] == value


def test_bounds_are_per_element_and_within_the_type(make):
    assert make().observation_space.high.tolist() == [1e9, 1, 1e9, float(np.float32(1e16)), 3e9]
    assert make(mode="echo", space="B,uint64_t,1,2").action_space == spaces.Box(0, 2**64 - 1, (2,), np.uint64)


def test_an_observation_may_be_far_larger_than_a_kilobyte(make):
    env = make(mode="echo", space="T,4,D,9,B,uint8_t,2,1000,1001,B,double,1,50000,D,9", steps=30)
    luck = np.random.default_rng(0)
    sent = [(n % 9, luck.integers(256, size=(1000, 1001), dtype=np.uint8), luck.random(50000), 8) for n in range(30)]
    env.reset()
    assert data_equivalence([env.step(action)[0] for action in sent], sent, exact=True)
    assert not env.reset()[0][1].any()


@pytest.mark.parametrize("size", [1, 231, 232, 233, 464, 1_000_000])
def test_text_of_any_length(make, size):
    env = make(textSize=size)
    env.reset()
    assert env.step(0)[4] == {"info": ("bcdefghijklmnopqrstuvwxyza" * (size // 26 + 1))[:size]}


def holds(dtype, value):
    if np.dtype(dtype).kind == "f":
        return not math.isfinite(value) or abs(value) <= float(np.finfo(dtype).max)
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return math.isfinite(value) and value == int(value) and least <= int(value) <= most


@pytest.mark.parametrize("target", ["bool", "int8_t", "uint32_t", "int64_t", "uint64_t", "float"])
def test_observations_convert_exactly_or_fail(make, target):
    env = make(mode="convert", space=f"B,{target},1,1", output=False)
    doubles = [0.0, 1.0, -1.0, 2.5, 127.0, 128.0, 2.0**32, 2.0**63, 2.0**64, 1e39, math.inf, math.nan]
    cases = [("double", value) for value in doubles] + [("uint64_t", 2**64 - 1), ("int64_t", -(2**63)), ("bool", 1)]
    for container, value in cases:
        options = {"container": container, "value": value}
        if holds(DTYPES[target], value):
            np.testing.assert_array_equal(env.reset(options=options)[0], np.array([value], DTYPES[target]), strict=True)
        else:
            with pytest.raises(SimulationError, match=f"at element 0, which {target} cannot hold"):
                env.reset(options=options)


@pytest.mark.parametrize(
    ("declared", "cast", "action", "seen"),
    [
        ("float", "float", [0.5, -2], "[0.5, -2] of rank 1"),
        ("double", "float", [0.5, -2], "[0.5, -2] of rank 1"),
        ("double", "double", [0.5, -2], "[0.5, -2] of rank 1"),
        ("uint64_t", "uint32_t", [7, 2**32 - 1], "[7, 4294967295] of rank 1"),
        ("uint64_t", "uint64_t", [7, 2**64 - 1], "[7, 18446744073709551615] of rank 1"),
        ("uint8_t", "uint32_t", [7, 255], "[7, 255] of rank 1"),
        ("int16_t", "int32_t", [7, -3], "[7, -3] of rank 1"),
        ("int16_t", "float", [7, -3], "null"),
    ],
)
def test_an_action_casts_to_its_own_type_and_to_ns3_ais(make, declared, cast, action, seen):
    env = make(mode="cast", space=f"B,{declared},1,2", container=cast)
    env.reset()
    assert env.step(action)[4]["info"] == seen


def test_a_cast_never_wraps(make):
    env = make(mode="cast", space="B,uint64_t,1,1", container="uint32_t")
    env.reset()
    with pytest.raises(SimulationError, match=r"cast to OpenGymBoxContainer<uint32_t>, has 4294967296 at element 0"):
        env.step([2**32])


@pytest.mark.parametrize(("space", "actions"), [("D,3", [2, 0, 1]), ("T,2,D,3,D,3", [(0, 2), (1, 0), (1, 1)])])
def test_an_action_that_the_scenario_keeps_is_not_overwritten(make, space, actions):
    env = make(mode="keep", space=space)
    env.reset()
    assert [env.step(action)[0][2] for action in actions] == [2, 2, 2]


def test_what_a_scenario_printed_survives_its_wrong_observation(make, capfd):
    with pytest.raises(SimulationError):
        make(fault="size", faultAt=0).reset()
    assert capfd.readouterr().out == "unflushed"


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        ("D,3", 2, {3: "is 3, but it must be from 0 to 2", -1: "from 0 to 2", 0.5: "whole number", "1": "numeric"}),
        ("D,3", np.uint8(1), {None: "numeric", (1, 2): r"shape \(\), not \(2,\)", math.nan: "whole number"}),
        ("B,uint32_t,1,2", [1, 2.0], {(1,): r"shape \(2,\), not \(1,\)", 4: r"shape \(2,\)", (1, 2, 3): "shape"}),
        ("B,uint32_t,1,2", [1, 2], {(1, -1): r"\[1\] is -1, but .* uint32", (2**32, 0): "uint32", (0.5, 1): "whole"}),
        ("B,uint64_t,1,2", [2**64 - 1, 1.0], {(2**70, 1): "numeric", (-1, 2**63): "uint64"}),
        ("B,float,1,2", [math.inf, 1], {(math.nan, 0): r"\[0\] is nan", (0, 1e39): "float32 can hold"}),
        ("B,bool,1,2", [True, 0], {(2, 0): "bool can hold"}),
        ("T,2,D,2,D,2", (0, 1), {0: "tuple of 2 items", (0,): "tuple of 2 items", (0, 2): r"action\[1\] is 2"}),
        ("M,1,a,D,2", {"a": 1}, {0: r"dict with the keys \['a'\]"}),
    ],
)
def test_a_wrong_action_is_named_and_changes_nothing(make, space, good, bad):
    env = make(mode="echo", space=space)
    env.reset()
    for action, message in bad.items():
        for form in (action, list(action)) if isinstance(action, tuple) else (action,):
            with pytest.raises((ValueError, TypeError), match=message):
                env.step(form)
    observation, reward, *_ = env.step(good)
    assert reward == 1
    assert (observation.tolist() if isinstance(observation, np.ndarray) else observation) == good


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fault": "size"}, r"has 6 elements, but its space Box\(0, 1e\+16, \[5\], double\) has 5: make GetObs"),
        ({"fault": "null"}, "the observation is missing"),
        ({"fault": "kind", "space": "T,1,D,2"}, "is an ns3::OpenGymTupleContainer, but its space is Box"),
    ],
)
def test_a_wrong_observation_is_named(make, settings, message):
    with pytest.raises(SimulationError, match=message):
        make(faultAt=0, **settings).reset()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("D,0", "give it at least one value"),
        ("B,int,1,1", 'has the dtype "int": pass TypeNameGet'),
        ("B,double,2,65536,65536", "more than 1073741824 bytes"),
        ("T,1," * 40 + "D,2", "nests more than 32 deep"),
    ],
    ids=range(4),
)
def test_a_wrong_space_is_named(make, space, message):
    with pytest.raises(SimulationError, match=message):
        make(mode="echo", space=space)


def test_settings_that_change_a_space_are_refused_and_taken_back(make):
    env = make()
    with pytest.raises(SimulationError, match="spaces differ from the first episode's"):
        env.reset(options={"space": "D,4"})
    assert env.reset()[0][0] == 0


def test_spaces_and_containers_print_and_a_program_alone_sets_its_own_run(probe):
    shown = subprocess.check_output([probe, "--mode=alone", "--space=M,2,a,D,3,b,T,1,B,uint8_t,1,2"], text=True)
    assert shown == "12345 Dict(a=Discrete(3), b=Tuple(Box(-1e+30, 1e+30, [2], uint8_t))) Dict(a=0, b=Tuple([0, 0]))"
