"""Real processes in bad circumstances: none may crash, hang or give a wrong number."""

import textwrap

import pytest

from tests.processes import finish, output_of, start

SMALL = """
    from fastenv import backend
    print(backend.call(lambda number: number * 3, 5), "compiled", backend.statistics.compiled)
"""
STEPPING = """
    import fastenv
    envs = fastenv.VectorEnv(fastenv.tcp.model(), 9)
    print(envs.reset(seed=0), [envs.step([1] * 9) for _ in range(9)], "compiled", fastenv.backend.statistics.compiled)
"""


def after(preamble):
    return textwrap.dedent(preamble) + textwrap.dedent(SMALL)


@pytest.mark.parametrize("script", [SMALL, pytest.param(STEPPING, marks=pytest.mark.long)], ids=["small", "stepping"])
def test_eight_processes_on_one_cold_cache(tmp_path, script):
    racing = [start(script, FASTENV_CACHE_DIR=tmp_path) for _ in range(8)]
    (result,) = {finish(process).split("compiled")[0] for process in racing}
    assert output_of(script, FASTENV_CACHE_DIR=tmp_path) == f"{result}compiled 0"
    assert all(path.is_file() for path in tmp_path.iterdir())


def test_a_full_disk_leaves_nothing_behind(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert output_of(after(full), FASTENV_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "15 compiled 1"
    assert not list(tmp_path.iterdir())


def test_with_nowhere_to_write_a_warm_cache_still_serves(tmp_path):
    read_only = """
        import os, sys

        def refuse(event, arguments):  # permissions would not stop root
            if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                raise PermissionError(13, "read-only")

        sys.addaudithook(refuse)
    """
    runs = [output_of(after(preamble), FASTENV_CACHE_DIR=tmp_path) for preamble in (read_only, "", read_only)]
    assert runs == ["15 compiled 1", "15 compiled 1", "15 compiled 0"]


def test_a_user_with_no_home(tmp_path):
    homeless = f"""
        import os, pwd
        os.chdir({str(tmp_path)!r})
        for name in ("HOME", "XDG_CACHE_HOME", "FASTENV_CACHE_DIR"):
            os.environ.pop(name, None)
        pwd.getpwuid = {{}}.__getitem__
    """
    assert output_of(after(homeless)) == "15 compiled 1"
    assert not list(tmp_path.iterdir())


def test_a_fork_while_another_thread_compiles(tmp_path):
    script = """
        import gc, os, signal, threading, warnings
        from numba.core import event
        from fastenv import backend

        class Begun(event.Listener):
            on_start = on_end = lambda *_: begun.set()

        warnings.simplefilter("ignore", DeprecationWarning)
        begun, thresholds = threading.Event(), gc.get_threshold()
        event.register("numba:run_pass", Begun())
        threading.Thread(target=backend.call, args=(lambda number: number + 1, 1)).start()
        begun.wait()
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(backend.call(lambda number: number * 3, 5) if gc.get_threshold() == thresholds else 0)
        print(os.waitstatus_to_exitcode(os.wait()[1]), backend.call(lambda number: number * 4, 5))
    """
    assert output_of(script, FASTENV_CACHE_DIR=tmp_path) == "15 20"


def test_ctrl_c_inside_the_compiler_is_not_lost_and_spoils_nothing(tmp_path):
    script = """
        import signal, sys
        from fastenv import backend
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def press(frame, event, _):
            if frame.f_code.co_name == "_object_compiled_hook":  # which LLVM calls
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

        triple = lambda number: number * 3
        sys.setprofile(press)
        try:
            backend.call(triple, 5)
        except KeyboardInterrupt:
            print(backend.call(triple, 5))
    """
    assert output_of(script, FASTENV_CACHE_DIR=tmp_path) == "15"


def test_a_turn_that_another_thread_holds_is_free_after_a_fork():
    script = """
        import os, threading, warnings
        from fastenv.turns import Turn

        warnings.simplefilter("ignore", DeprecationWarning)
        theirs, ours, held = Turn(), Turn(), threading.Event()
        threading.Thread(target=lambda: (theirs.acquire(), held.set(), threading.Event().wait()), daemon=True).start()
        held.wait()
        with ours:
            child = os.fork()
        if not child:
            os._exit(0 if theirs.acquire(blocking=False) else 1)
        print(os.waitpid(child, 0)[1], theirs.acquire(blocking=False))
    """
    assert output_of(script) == "0 False"
