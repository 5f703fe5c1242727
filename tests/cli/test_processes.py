import os
import signal
import subprocess
import sys

from fastenv import runs


def last_line(program, folder):
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1]


def test_help_imports_neither_numba_nor_matplotlib(tmp_path):
    program = """
import sys
from fastenv.cli import main
statuses = [main(line.split()) for line in ("", "--help", "--version", "train --help")]
print(statuses, {"numba", "matplotlib"} & set(sys.modules))
"""
    assert last_line(program, tmp_path) == "[0, 0, 0, 0] set()"


def test_a_second_run_compiles_nothing(tmp_path):
    program = """
from fastenv.backend import statistics
from fastenv.cli import main
print(main(["train", "tcp"]), statistics.compiled, statistics.loaded > 0)
"""
    last_line(program, tmp_path)
    assert last_line(program, tmp_path) == "0 0 True"


def test_an_ascii_terminal_gets_the_whole_report(tmp_path):
    command = [sys.executable, "-m", "fastenv", "train", "tests.runs.own_models:MACHINE", "-a", "sarsa", "--no-plots"]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii", "PYTHONPATH": os.pathsep.join(sys.path)}
    out = subprocess.run(
        [*command, "--agents=8"], cwd=tmp_path, env=environment, capture_output=True, check=True
    ).stdout
    assert b" +- " in out
    assert rb"../\xe9tat;1" in out


def test_ctrl_c_saves_and_exits_with_130(tmp_path):
    program = """
import contextlib, signal, sys
from fastenv.cli import main
from fastenv.tabular import training

@contextlib.contextmanager
def bar(*_):
    yield lambda finished: finished and print(flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
training.progress_bar = bar
sys.exit(main("train tcp --episodes 100000000 --record-every 1000000".split()))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, text=True, **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=30)
        finally:
            process.kill()
    files = runs.RunFiles.named("latest", tmp_path / "output")
    assert process.returncode == 130
    assert err.endswith(f"To go on: fastenv train tcp --resume {files.id}\n")
    assert runs.resume(files.archive)[0].q.any()
