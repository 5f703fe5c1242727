import json
import sys
import types

import numba
import numpy as np
import pytest

from fastenv import backend
from fastenv.backend import cache, kernel
from tests.processes import finish, output_of, start

MAIN = """
import json, numpy as np, gymnasium, fastenv, fastenv.backend, scoring

BASE = 1

def make(bonus):
    def step(params, state, action, outcome):
        state[1:] = np.sort(state[1:] + np.arange(2, 0, -1))
        return BASE + bonus + scoring.points(state[2]), 0

    return fastenv.Model(
        name="script", state_width=3, action_names=["go"], outcomes=fastenv.Outcomes(), step=step,
        observation_space=gymnasium.spaces.Box(0, 9, (3,), np.int32),
        reset=lambda params, state, outcome: None, terminal=lambda params, state: False,
    )

rewards = [fastenv.batch.step(make(bonus), [[0, 0, 0]], [0])[1].item() for bonus in (10,)]
print(json.dumps([rewards, fastenv.backend.statistics.compiled]))
"""
SCORING = "def points(count):\n    return 100 * count\n"


def test_a_script_compiles_once_and_again_after_each_edit(tmp_path):
    def run(main=MAIN, scoring=SCORING):
        (tmp_path / "main.py").write_text(main)
        (tmp_path / "scoring.py").write_text(scoring)
        return json.loads(output_of(tmp_path / "main.py", FASTENV_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1))

    assert run() == [[211], 1]
    assert run(main=f"# A comment moves every line.\n{MAIN}") == [[211], 0]
    assert run(scoring=SCORING.replace("100", "300")) == [[611], 1]
    assert run(main=MAIN.replace("(10,)", "(20,)")) == [[221], 1]
    assert run(main=MAIN.replace("(10,)", "(20, 10, 20)")) == [[221, 211, 221], 0]


BUNDLED = """
    import fastenv, fastenv.backend
    model = fastenv.tcp.model()
    envs = fastenv.VectorEnv(model, 3)
    envs.reset(seed=0)
    print(
        fastenv.tabular.train(model, agents=3, seed=0).regret, fastenv.rollout(model, seed=0).mean_return,
        envs.step([1, 1, 1])[0], "compiled", fastenv.backend.statistics.compiled,
    )
"""


def test_processes_share_a_cold_cache_and_the_next_compiles_nothing(tmp_path):
    racing = [start(BUNDLED, FASTENV_CACHE_DIR=tmp_path) for _ in range(2)]
    (first, compiled), (second, also_compiled) = (finish(process).split("compiled") for process in racing)
    assert first == second
    assert int(compiled) + int(also_compiled) >= len(list(tmp_path.iterdir())) > 0
    assert output_of(BUNDLED, FASTENV_CACHE_DIR=tmp_path, PYTHONHASHSEED=5) == f"{first}compiled 0"


def test_every_runner_is_cached():
    script = """
        import fastenv, fastenv.backend
        from fastenv import batch, tabular
        from tests.games import walker
        client = fastenv.tcp.model()
        for model in (client, walker):
            states = batch.step(model, batch.reset(model, 2), [0, 1])[0]
            for ask in (batch.legal, batch.observe, batch.terminal, batch.player):
                ask(model, states)
            fastenv.rollout(model, per_episode=False), fastenv.rollout(model, trajectories=True)
            fastenv.Env(model), fastenv.VectorEnv(model, autoreset_mode="SameStep")
        for algorithm in tabular.ALGORITHMS:
            tabular.train(client, algorithm, agents=3, episodes=1).regret
        tabular.train(client, "q_lambda", envs=3, episodes=1)
        tabular.solve(client, 1), tabular.evaluate(client, horizon=5)
        print(fastenv.backend.statistics.compiled)
    """
    output_of(script)
    assert output_of(script) == "0"


@pytest.fixture
def afresh(tmp_path, monkeypatch):
    """Calls a function as a new process would, with a cache of its own. Gives the result, and whether it compiled."""
    monkeypatch.setenv("FASTENV_CACHE_DIR", str(tmp_path / "cache"))

    def call(function, *arguments):
        monkeypatch.setattr(kernel, "_ready", {})
        before = backend.statistics.compiled
        return backend.call(function, *arguments), backend.statistics.compiled > before

    return call


def double(number):
    return 2 * number


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:-9],
    "zeroed": lambda data: bytes(len(data)),
    "a page of zeros": lambda data: data[:512] + bytes(512) + data[1024:],
    "lengthened": lambda data: data + b"\0",
    "a bit of the checksum": lambda data: flipped(data, 0),
    "a bit of the code": lambda data: flipped(data, 999),
}


def test_another_kernels_file_is_not_loaded(afresh):
    assert afresh(double, 4) == (8, True) and afresh(double, 4.5) == (9, True)
    first, second = cache.cache_folder().iterdir()
    second.write_bytes(first.read_bytes())
    assert sorted([afresh(double, 4)[1], afresh(double, 4.5)[1]]) == [False, True]


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_replaced(afresh, damage):
    assert afresh(double, 4) == (8, True)
    (file,) = cache.cache_folder().iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [afresh(double, 4) for _ in range(2)] == [(8, True), (8, False)]


def test_a_cache_that_cannot_be_written(afresh):
    cache.cache_folder().write_text("a file stands in the way even of root")
    assert [afresh(double, 4) for _ in range(2)] == [(8, True), (8, True)]


def test_the_folder_is_the_users_own(monkeypatch, tmp_path):
    monkeypatch.delenv("FASTENV_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    cache.save("entry", (1, b"code"))
    assert cache.load("entry") == (1, b"code")
    assert cache.cache_folder().is_relative_to(tmp_path)
    assert cache.cache_folder().stat().st_mode & 0o077 == 0


SOURCE = """
import enum, types, typing
class Level(enum.IntEnum):
    HIGH = 1
class Pair(typing.NamedTuple):
    left: int
    right: int
SCALAR, TABLE, NESTED = 3, np.array([4]), (0, (5,))
library = types.ModuleType("library")
library.inner = types.ModuleType("inner")
library.inner.VALUE = 6
def deep():
    return 7
library.helper = lambda: deep()
@numba.njit
def jitted(extra=8):
    return extra
def make(closed):
    def function():
        total = Level.HIGH + Pair(0, 2).right + SCALAR + TABLE[0] + NESTED[1][0] + library.inner.VALUE
        return total + library.helper() + jitted() + closed + 10
    return function
function = make(9)
"""
EDITS = ["HIGH = 1", "0, 2", "= 3", "[4", "(5", "VALUE = 6", "return 7", "extra=8", "make(9", "+ 10"]


@pytest.mark.parametrize("edit", EDITS)
def test_no_edit_is_stale(afresh, edit):
    def run(source):
        namespace = {"__name__": "user", "np": np, "numba": numba}
        exec(source, namespace)
        return afresh(namespace["function"])

    assert SOURCE.count(edit) == 1
    number = int(edit[-2:].strip(" [(="))
    assert run(SOURCE) == (55, True)
    assert run(SOURCE.replace(edit, f"{edit}00")) == (55 + 99 * number, True)
    assert run(SOURCE) == (55, False)


def test_a_users_module_with_a_standard_name_is_not_stale(afresh, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sched", sched := types.ModuleType("sched"))
    sched.__file__ = str(tmp_path / "sched.py")
    for sched.SLOTS in (1, 2):
        assert afresh(lambda: sched.SLOTS) == (sched.SLOTS, True)


def test_a_record_is_told_apart_by_more_than_numpy_prints(afresh):
    def reading(value):
        record = np.array([(value,)], [("value", np.float64)])[0]
        return lambda: record["value"]

    with np.printoptions(legacy="1.13"):
        assert [afresh(reading(value)) for value in (1, 1 + 1e-14)] == [(1, True), (1 + 1e-14, True)]


def test_an_edit_to_a_primitive_outside_the_back_end_is_not_stale(tmp_path):
    source = """
from numba import types
from fastenv import backend
from fastenv.backend.snapshot import primitive

@primitive(lambda typing: (types.int64(), lambda context, *_: context.get_constant(types.int64, NUMBER)))
def number():
    pass

print(backend.call(lambda: number()))
"""
    for number in ("1", "2"):
        (tmp_path / "main.py").write_text(source.replace("NUMBER", number))
        assert output_of(tmp_path / "main.py", FASTENV_CACHE_DIR=tmp_path) == number


def test_a_setting_made_after_numbas_import_does_not_reach_later_processes(tmp_path):
    script = """
        import os, numpy as np
        from fastenv import backend
        os.environ.update({settings})
        try:
            print(backend.call(lambda array: array[3], np.arange(9)[:2]))
        except IndexError:
            print("checked")
    """
    for settings, expected in (({"NUMBA_BOUNDSCHECK": "1"}, "checked"), ({}, "3")):
        assert output_of(script.format(settings=settings), FASTENV_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=0) == expected


def test_code_that_needs_more_than_itself_works_in_the_next_process(tmp_path):
    script = """
        from fastenv import backend

        def hashes(number):  # Numba links its secret only when it imports its compiler
            return hash("abc"[number % 2 :]) != 0

        def even(number):
            if number == 0:
                return 1
            return odd(number - 1)

        def odd(number):
            if number == 0:
                return 0
            return even(number - 1)

        def prints(number):
            print("at", number)
            return 2

        def raises(number):
            if number:
                raise ValueError("not", number)

        for helper in (hashes, even, prints, raises):
            try:
                print(backend.call((lambda helper: lambda number: helper(number))(helper), 6))
            except ValueError as error:
                print(*error.args)
        print(backend.statistics.loaded)
    """
    for loaded in (0, 3):
        assert output_of(script, FASTENV_CACHE_DIR=tmp_path).splitlines() == [
            "True",
            "1",
            "at 6",
            "2",
            "not 6",
            str(loaded),
        ]


def test_a_global_named_like_an_attribute_is_not_read(afresh):
    for compiles in (True, False):
        namespace = {"size": object()}
        exec("def function(array): return array.size", namespace)
        assert afresh(namespace["function"], np.zeros(3)) == (3, compiles)


def test_arguments_of_other_types_get_kernels_of_their_own(afresh):
    def last(values):
        return values[-1]

    table = np.arange(6)
    for values in (table, table[::2], table.astype(np.float32) / 2, (1, 2.5), (1, 2**63), (0, backend.Constant(3))):
        assert afresh(last, values) == (values[-1], True)
    assert afresh(last, (0, backend.Constant(4))) == (4, True)
    assert afresh(last, np.arange(9)) == (8, False)


def test_a_global_too_large_to_compile_in_is_never_saved_as_an_address(afresh):
    large = np.arange(10**6)
    assert afresh(lambda index: large[index], 77) == (77, True)
    assert not cache.cache_folder().exists()
