"""The compiler reads the source of the function that is running, and never a stale one."""

import ast
import linecache
import textwrap

import pytest

from fastenv import batch
from fastenv.backend.models import PlainPythonWarning
from fastenv.golog import from_python
from fastenv.golog.python.source import definition
from tests.golog.python.stepper import module_of
from tests.processes import output_of

DOMAIN = """\
from fastenv.golog import GologAction, GologState

PRICE = 3

def helper(n, more=0, less=0):
    return n * PRICE + more - less

def reward(s):
    return helper(s.fluents["n"].value + 1, more=len(str((1,))))

state = GologState()
state.add_fluent("n", range(3), 0)
actions = [GologAction("go", lambda s: True, lambda s: s.fluents["n"].set_value(1))]
domain = {"initial_state": state, "goal_function": lambda s: False, "actions": actions, "reward_function": reward}
"""


def first_reward(domain):
    model = from_python(**domain).plain()
    return batch.step(model, batch.reset(model, 1), [0])[1][0]


def test_lambdas_that_share_a_line():
    bodies = ["s", "True", "(1, 2)", "s + 1", "s + 2", "lambda t: t - s", "[s for _ in s]", "s if s else None"]
    functions = module_of(f"all = [{', '.join(f'lambda s: {body}' for body in bodies)}]").all
    assert [ast.unparse(definition(function).body) for function in functions] == bodies
    assert ast.unparse(definition(functions[5](0)).body) == "t - s"


def test_decorated_functions_methods_and_namesakes():
    module = module_of("""
        import functools, math

        def wrap(function):
            @functools.wraps(function)
            def wrapper(s):
                return function(s)
            return wrapper

        @wrap
        @wrap
        def f(s):
            return math.floor(s)

        first = f.__wrapped__.__wrapped__

        class A:
            def f(self):
                return 2
    """)
    found = [ast.unparse(definition(function).body[0]) for function in (module.f, module.first, module.A.f)]
    assert found == ["return function(s)", "return math.floor(s)", "return 2"]


def test_a_notebook_cell(monkeypatch):
    """A notebook keeps a cell's text in `linecache`, and compiles its statements one by one."""
    text, names = "import math\n" + DOMAIN.replace("n * PRICE", "math.floor(n * PRICE)"), {}
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(text), None, text.splitlines(True), "<cell-1>"))
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), "<cell-1>", "exec"), names)
    assert first_reward(names["domain"]) == 10


def test_a_changed_global_or_helper_is_read_again():
    module = module_of(DOMAIN)
    assert first_reward(module.domain) == 10
    module.PRICE = 5
    assert first_reward(module.domain) == 14
    module.helper = lambda n, more: -n
    assert first_reward(module.domain) == -2


@pytest.mark.parametrize(
    ("old", "new", "edited"), [("+ 1", "+ 2", 13), ("more=len", "less=len", 2), ("(1,)", "(1.0,)", 12)]
)
def test_a_file_edited_after_import(tmp_path, old, new, edited):
    path = tmp_path / "edited.py"
    running = module_of(DOMAIN, path)
    reloaded = module_of(DOMAIN.replace(old, new) + "\n", path)
    with pytest.warns(PlainPythonWarning, match="line 8: reward has no source, or its file has changed"):
        assert first_reward(running.domain) == 10
    assert first_reward(reloaded.domain) == edited


def test_a_file_edited_and_imported_again(tmp_path):
    assert first_reward(module_of(DOMAIN, tmp_path / "again.py").domain) == 10
    assert first_reward(module_of(DOMAIN.replace("+ 1", "+ 10"), tmp_path / "again.py").domain) == 37


def test_the_kernel_cache_follows_edits_between_processes(tmp_path):
    run = textwrap.dedent("""
        import fastenv
        model = fastenv.golog.from_python(**domain)
        print(fastenv.batch.step(model, fastenv.batch.reset(model, 1), [0])[1][0])
    """)
    script, rewards = tmp_path / "script.py", []
    for text in (DOMAIN, DOMAIN.replace("PRICE = 3", "PRICE = 4"), DOMAIN.replace("n * PRICE", "n - PRICE")):
        script.write_text(text + run)
        rewards.append(float(output_of(script, FASTENV_CACHE_DIR=tmp_path / "cache")))
    assert rewards == [10, 12, 3]
