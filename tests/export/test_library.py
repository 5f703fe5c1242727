import dataclasses
import itertools
import platform
import re
import subprocess
from typing import NamedTuple
from unittest import mock

import numpy as np
import psutil
import pytest
from gymnasium import spaces

from fastenv import Model, ModelFault, batch, export, tcp, toytext
from fastenv.backend.simd import isa
from fastenv.cli import main
from fastenv.export import processors
from fastenv.export.source import identifier
from fastenv.model import random
from tests import processes
from tests.export.loading import Library
from tests.runs.limits import files_of_at_most

NAMES = ['"); abort(); /*', "*/ ??/", "back\\slash\n#include <x>", "${p} $ é 雪 \x017", "%s%n"]
OK, BAD_STATE, BAD_POINTER, BAD_ACTION, BAD_RANGE, RAISED = 0, -100, -101, -102, -103, -104


class Params(NamedTuple):
    pushes: np.ndarray
    scale: np.float32
    nested: tuple


def reset(params, state, chance):
    state[0], state[1] = random.normal(chance), random.uniform(chance, 1)


def step(params, state, action, chance):
    if action == 3:
        return 0.0, 1
    if action == 4:
        raise ValueError("no")
    state[:] = np.sin(state * params.scale + params.pushes[action]) + random.uniform(chance) * params.nested[1][0]
    terms = [(state**2).sum() ** 0.3]
    for term in range(9 * action):
        terms.append(terms[term] / 3)
    return terms[-1], 0


def observe(params, state, observation):
    observation.reshape(2, 2)[params.nested[0]] = state


SWING = Model(
    name="3 */ swings",
    state_width=2,
    state_dtype=np.float64,
    action_names=NAMES,
    observation_space=spaces.Box(-9, 9, (2, 2), np.float32),
    params=Params(np.linspace(0, 1, 6).reshape(3, 2), np.float32(1.1), (1, (0.25, None, True))),
    reset=reset,
    step=step,
    terminal=lambda params, state: state[0] > 1.1,
    observe=observe,
    faults=[NAMES[0]],
)


@pytest.fixture(scope="module")
def swing(tmp_path_factory):
    return export.library(SWING, tmp_path_factory.mktemp("swing"))


def results_for(count):
    return np.zeros((count, 2)), np.zeros(count, np.float32), np.zeros(count, np.bool_)


def assert_as_batch(library):
    seed, count, first = 2**64 - 1, 203, 5
    expected, states = batch.reset(SWING, first + count, seed=seed), np.zeros((count, 2))
    assert library.call("reset", states, count, seed, first) == (OK, count)
    for number in range(1, 6):
        assert states.tobytes() == expected[first:].tobytes()
        actions, results = np.arange(first + count, dtype=np.int32) * number % 3, results_for(count)
        assert library.call("step", states, actions[first:], count, seed, first, number, *results) == (OK, count)
        stepped = batch.step(SWING, expected, actions, seed=seed, step=number)
        assert [each.tobytes() for each in results] == [each[first:].tobytes() for each in stepped]
        expected, states = stepped[0], results[0]
    for name in ("observe", "legal", "terminal", "player"):
        answer = getattr(batch, name)(SWING, states)
        assert library.call(name, states, count, found := np.ones_like(answer)) == (OK, count)
        assert found.tobytes() == answer.tobytes()


def test_array_expressions_and_floats_match_to_the_bit(swing):
    assert (swing.name, swing.table) == ("model_3_swings", None)
    assert Library(swing).text("instruction_set") == ("avx512" if isa.AVX512 else "avx2" if isa.AVX2 else "baseline")
    assert_as_batch(Library(swing))


@pytest.mark.parametrize(
    "best", [pytest.param("avx2", marks=pytest.mark.long), "baseline"] if isa.AVX2 else ["baseline"]
)
def test_older_processors(best, tmp_path):
    with mock.patch.dict(processors.INSTRUCTION_SETS):
        while next(iter(processors.INSTRUCTION_SETS)) != best:
            del processors.INSTRUCTION_SETS[next(iter(processors.INSTRUCTION_SETS))]
        made = export.library(SWING, tmp_path)
    code = subprocess.check_output(["objdump", "-d", made.library], text=True)
    assert "%zmm" not in code
    assert ("\tvmov" in code) == (best == "avx2")
    assert Library(made).text("instruction_set") == best
    assert_as_batch(Library(made))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors have one instruction set")
def test_a_features_bit_is_the_compilers(tmp_path):
    checks = "".join(
        f'__cpu_model.features = 1u << {bit}; if (!__builtin_cpu_supports("{name}")) return {bit};'
        for name, bit in processors.FEATURE_BITS.items()
    )
    model = "extern struct { unsigned vendor, type, subtype, features; } __cpu_model;"
    (tmp_path / "main.c").write_text(f"{model} int main(void) {{ {checks} return 0; }}")
    subprocess.run(["cc", "-O0", "main.c"], cwd=tmp_path, check=True)
    assert subprocess.call([tmp_path / "a.out"]) == 0


def test_the_library_exports_its_header_and_frees_what_it_takes(swing, tmp_path):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", swing.library], text=True).split()
    declared = set(re.findall(rf"\b({swing.name}_\w+)\(", swing.header.read_text()))
    assert set(symbols) == declared - {f"{swing.name}_rows"}
    library, count = Library(swing), 200_000
    arguments = np.zeros((count, 2)), np.full(count, 2, np.int32), count, 0, 0, 1, *results_for(count)
    assert library.call("step", *arguments) == (OK, count)
    before = psutil.Process().memory_info().rss
    library.call("step", *arguments)
    assert psutil.Process().memory_info().rss - before < 16 * count  # one block lost in each step would be more


def test_arguments_are_checked(swing):
    library, states = Library(swing), np.zeros((4, 2))
    successors, rewards, terminated = results_for(4)
    good = {"states": states, "actions": np.zeros(4, np.int32), "count": 4, "seed": 0, "first": 0, "step": 1}
    good |= {"successors": successors, "rewards": rewards, "terminated": terminated}
    arrays = [name for name, value in good.items() if isinstance(value, np.ndarray)]
    refused = [
        *(({name: None}, BAD_POINTER, 4) for name in arrays),
        ({"states": states.ctypes.data + 1}, BAD_POINTER, 4),
        ({"successors": states[1:], "count": 3}, BAD_POINTER, 3),
        *(
            ({one: good[other]}, BAD_POINTER, 4)
            for one, other in itertools.combinations(arrays, 2)
            if (one, other) != ("states", "successors")
        ),
        *(({"actions": np.int32([0, 1, action, 9])}, BAD_ACTION, 2) for action in (-1, 5, 2**31 - 1, -(2**31))),
        ({"step": 0}, BAD_RANGE, 4),
        ({"step": 10**9 + 1}, BAD_RANGE, 4),
        ({"first": 2**32 - 3}, BAD_RANGE, 4),
        ({"first": 2**64 - 1}, BAD_RANGE, 4),
        ({"count": 2**64 - 1}, BAD_RANGE, 2**64 - 1),
    ]
    for change, status, row in refused:
        assert library.call("step", *(good | change).values()) == (status, row), change
    assert not successors.any()
    assert library.call("step", *(good | {"actions": np.int32([0, 3, 0, 0])}).values()) == (1, 1)
    assert library.call("step", *(good | {"actions": np.int32([0, 4, 0, 0])}).values())[0] == RAISED
    states[2, 1] = np.nan
    assert library.call("step", *good.values()) == library.call("terminal", states, 4, terminated) == (BAD_STATE, 2)
    assert library.call("legal", states, 4, None)[0] == library.call("reset", None, 4, 0, 0)[0] == BAD_POINTER
    assert library.call("observe", None, 0, None) == (OK, 0)
    assert len({library.text("message", status) for status in (*range(-104, -99), -3, -1, 0, 1, 2)}) == 10


def test_names_stay_text(swing, tmp_path):
    library = Library(swing)
    assert [library.text("action_name", action) for action in range(-1, 6)] == [None, *NAMES, None]
    assert library.text("message", 1) == NAMES[0]
    model = toytext.from_table([[[(1.0, 0, 0, True)]] * 5], 0, name=NAMES[2], action_names=NAMES)
    q = np.float32([[0.1, -1e-45, 3e38, 16777216, -0.0]])
    table = export.table(model, q, tmp_path, name="t")
    (tmp_path / "main.cc").write_text(f"""
        #include <cstdio>
        #include "{swing.header}"
        #include "{table}"
        int main() {{
            for (auto name : t_action_names) std::printf("%s|", name);
            std::printf("%s|%d|", MODEL_3_SWINGS_NAME, t_policy[0]);
            std::fwrite(t_q, sizeof t_q, 1, stdout);
        }}""")
    subprocess.run(["c++", "-std=c++11", "-Wall", "-pedantic", "-Werror", "main.cc"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"]) == "|".join([*NAMES, SWING.name, "2|"]).encode() + q.tobytes()
    assert [identifier(name) for name in ("../x y", "雪", "9", "TCP")] == ["x_y", "model", "model_9", "tcp"]


def test_only_an_earlier_export_is_replaced(swing, tmp_path):
    with (
        mock.patch("fastenv.export.files.object_files", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        export.library(SWING, swing.header.parent)
    assert sorted(swing.header.parent.iterdir()) == [swing.library, swing.header]
    for name in ("own.h", "libown.so"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(FileExistsError, match=f"{name} was not written by fastenv"):
            export.library(SWING, tmp_path, name="own")
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()


def test_another_process_exports_other_params_without_compiling(swing, tmp_path):
    program = f"""
        import dataclasses
        from fastenv import export
        from fastenv.export import compiling
        from tests.export import test_library as tests

        compiling.compile_with = None
        params = tests.SWING.params._replace(pushes=tests.SWING.params.pushes + 1, scale=tests.np.float32(0.7))
        tests.SWING = dataclasses.replace(tests.SWING, params=params)
        tests.assert_as_batch(tests.Library(export.library(tests.SWING, {str(tmp_path)!r})))
    """
    processes.output_of(program)


def test_a_full_disk_leaves_an_earlier_export_whole(tmp_path):
    (first := tmp_path / "first").write_text("old")
    with files_of_at_most(10**7), pytest.raises(OSError, match="second"):
        export.files._write({first: b"new", tmp_path / "second": bytes(10**7 + 1)})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


LARGE, PRICES = np.ones(200_000), {0: 1.0}


def with_step(function):
    return dataclasses.replace(SWING, step=function, reset=lambda params, state, chance: None)


@pytest.mark.parametrize(
    ("model", "arguments", "error", "message"),
    [
        (SWING, {"name": "../up"}, ValueError, "must be a letter and then"),
        (SWING, {"q": [[0]]}, ValueError, "does not declare its outcomes"),
        (tcp.model(), {"q": np.zeros((3, 5))}, ValueError, r"\(16, 5\)"),
        (SWING.plain(), {}, ValueError, "is set to run as plain Python"),
        ("tcp", {}, TypeError, "expected a fastenv.Model"),
        (with_step(lambda *_: (PRICES[0], 0)), {}, ModelFault, r"test_library.py, line \d+: Untyped global"),
        (with_step(lambda p, s, a, c: (LARGE[a], 0)), {}, ValueError, "in params"),
        (with_step(lambda p, s, a, c: (np.random.random(), 0)), {}, ValueError, "need Python"),  # noqa: NPY002
    ],
)
def test_what_is_refused_leaves_no_file(model, arguments, error, message, tmp_path):
    with pytest.raises(error, match=message):
        export.library(model, tmp_path, **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tcp", "needs a C compiler, and there is no 'absent'"),
        ("tcp --agent 1", "needs --table"),
        ("x", "no model 'x'"),
    ],
)
def test_errors_on_the_command_line(arguments, message, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("CC", "absent")
    assert main(["export", *arguments.split(), "--to", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
