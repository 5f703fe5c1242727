"""The package as users get it: built from the tracked files, and installed from the index into an empty environment."""

import dataclasses
import os
import shutil
import socket
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from fastenv.doctor import EXTRAS
from tests.processes import ROOT

NS3 = "ns3==3.44.post0"
A_PLUS_B = """
import fastenv, numpy as np
env = fastenv.ns3.Env(fastenv.ns3.build("a-plus-b"))
observation, _ = env.reset(seed=0)
right = env.step(np.sum(observation, keepdims=True))
wrong = env.step((np.sum(right[0], keepdims=True) + 1) % 21)
env.close()
print(float(right[1]), float(wrong[1]))
"""
NEEDING = {
    "atari": "fastenv.muzero.as_game('ALE/Pong-v5')",
    "cuda": "fastenv.rollout(fastenv.tcp.model('client'), device='cuda')",
    "muzero": "fastenv.muzero.train(fastenv.games.tic_tac_toe(), seconds=1)",
    "ray": "fastenv.sweep('tcp', ray='127.0.0.1:{port}')",
    "sb3": "fastenv.adapters.sb3.VecEnv",
}


def run(*command, folder, **environment):
    """None of this checkout's settings reach the command."""
    ours = ("PYTHON", "FASTENV_", "NS3", "VIRTUAL_ENV", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "CC", "CXX")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | environment
    done = subprocess.run(list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@dataclasses.dataclass(frozen=True)
class Installation:
    folder: Path

    @classmethod
    def of(cls, requirement, folder, tools):
        venv.create(folder / "venv", symlinks=True)
        installation = cls(folder)
        installation.install(requirement, tools=tools)
        return installation

    def install(self, *arguments, tools):
        pip = sys.executable, "-m", "pip", "--python", self.folder / "venv" / "bin" / "python"
        run(*pip, "install", "--no-compile", *arguments, folder=self.folder, PATH=self._path(tools))

    def run(self, *command, tools=False):
        """Without `tools`, the environment's own programs are all that is on the path: there is no compiler."""
        return run(*command, folder=self.folder, PATH=self._path(tools), FASTENV_CACHE_DIR=str(self.folder / "cache"))

    def _path(self, tools):
        return os.pathsep.join([str(self.folder / "venv" / "bin"), *[os.environ["PATH"]] * tools])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that no leftover of an earlier build can stand in for a file that the package leaves out."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-z", folder=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    copy = shutil.copytree(source, folder / "source")
    run(sys.executable, "-m", "build", "--outdir", folder, copy, folder=folder)  # the sdist, and the wheel from that
    shutil.rmtree(copy)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    yield Installation.of(wheel, folder, tools=False)
    shutil.rmtree(folder)


def check_training(installed):
    place = installed.run("python", "-c", "import fastenv; print(fastenv.__file__)")
    assert Path(place).is_relative_to(installed.folder)
    assert "sarsa_lambda" in installed.run("fastenv", "train", "tcp", "--seed", 1)
    assert len(list(installed.folder.glob("output/plots/*.png"))) == 2


def check_golog(installed):
    assert "stack(" in installed.run("fastenv", "solve", "blocksworld")


def check_ns3(installed):
    installed.install("--no-deps", NS3, tools=False)
    assert installed.run("python", "-c", A_PLUS_B, tools=True).split()[-2:] == ["1.0", "0.0"]


def test_the_wheel_is_pure_and_holds_every_file_of_the_package_and_no_other(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {path.relative_to(source).as_posix() for path in source.glob("fastenv/**/*") if path.is_file()}
    assert "fastenv/py.typed" in held and wheel.name.endswith("-py3-none-any.whl")


def test_it_trains_with_no_compiler(installed):
    check_training(installed)


def test_a_bundled_golog_domain_runs(installed):
    check_golog(installed)


def test_each_missing_extra_names_its_install_command(installed):
    assert NEEDING.keys() == EXTRAS.keys()
    attempts = (f"try: {call}\nexcept ModuleNotFoundError as error: print(error)" for call in NEEDING.values())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        script = "\n".join(["import fastenv", *attempts]).format(port=closed.getsockname()[1])
        errors = installed.run("python", "-c", script).splitlines()
    report = installed.run("fastenv", "doctor")
    for extra, error in zip(NEEDING, errors, strict=True):
        assert f'pip install ".[{extra}]"' in error
        assert f'pip install ".[{extra}]"' in next(line for line in report.splitlines() if f"extra {extra} " in line)
    assert "C++ compiler missing" in " ".join(report.split())


def test_the_a_plus_b_scenario_runs(installed):
    check_ns3(installed)


@pytest.mark.long
def test_from_a_git_url(source, tmp_path):
    repository = shutil.copytree(source, tmp_path / "repository")
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "--all"], [*author, "commit", "--message", "Everything"]):
        run("git", *command, folder=repository)
    installed = Installation.of(f"git+{repository.as_uri()}", tmp_path / "user", tools=True)
    shutil.rmtree(repository)
    for check in (check_training, check_golog, check_ns3):
        check(installed)
