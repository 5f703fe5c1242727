"""`fastenv muzero`, from training to a game in the terminal."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from fastenv import muzero
from fastenv.model import Model
from fastenv.muzero import checkpoint, named_games
from tests.muzero import own_games
from tests.muzero.own_games import Faulty
from tests.processes import ROOT, output_of

GAMES = "tests.muzero.own_games"
LAMP = """
bool fluent lit() { initially: () = false; }
action switch_on() { precondition: !lit() effect: lit() = true; }
bool function goal() = lit()
"""
SMALL = "--envs 8 --simulations 4 --seed 0 --option width=16 --option batch_size=16"


def test_train_resume_eval_and_play_a_board_game(fastenv, monkeypatch):
    trained = fastenv(f"muzero train tic-tac-toe --steps 200 {SMALL}")
    run = "output/muzero-tic-tac-toe-1"
    assert trained.status == 0 and f"fastenv muzero eval {run}" in trained.out and "policy loss" in trained.err
    assert Path(run, "metrics.png").exists() and checkpoint.read(run).settings.width == 16
    assert "400 steps" in fastenv("muzero train --resume latest --steps 400").out
    assert "holds a run already" in fastenv(f"muzero train tic-tac-toe -o {run}").err
    assert "tic-tac-toe-2" in fastenv(f"muzero train tic-tac-toe -a AlphaZero --steps 80 {SMALL}").out

    against_uct = fastenv(f"muzero eval {run} --opponent uct --episodes 10").out
    assert re.search(r"^both +0 +\d+ +\d+ .*% to ", against_uct, re.MULTILINE), against_uct
    duel = fastenv(f"muzero eval {run}/checkpoint.json --opponent latest --side second --episodes 4").out
    assert f"{run} against output/muzero-tic-tac-toe-2" in duel
    assert "after 2 random moves" in duel and "\nsecond" in duel and "\nfirst" not in duel
    assert "is from another game" in fastenv(f"muzero eval connect-four {run}").err

    monkeypatch.setattr(sys, "stdin", Path(os.devnull).open())  # noqa: SIM115
    with sys.stdin:
        played = fastenv(f"muzero play {run} --side second")
    assert played.status == 0 and "The agent plays" in played.out and "O to move\nLegal moves" in played.out


def test_a_users_class_learns_and_must_be_named_again(fastenv):
    trained = fastenv(f"muzero train {GAMES}:Nim --set sticks=5 --steps 1600 -o nim {SMALL} --option width=32")
    assert f"fastenv muzero eval {GAMES}:Nim nim" in trained.out
    assert "if you trust that, name it" in fastenv("muzero eval nim").err
    assert re.search(r"^first +100 +0 +0 ", fastenv(f"muzero eval {GAMES}:Nim nim --side first").out, re.MULTILINE)
    assert named_games.of_run(Path("nim"), f"{own_games.__file__}:Nim").parameters == {"sticks": 5}


def test_a_gymnasium_id_is_shown_beside_random_play(fastenv):
    assert fastenv(f"muzero train CartPole-v1 --steps 80 --max-steps 5 -o pole {SMALL}").status == 0
    rows = fastenv("muzero eval pole --episodes 3").out.splitlines()[-2:]
    assert [row.split() for row in rows] == [
        [who, "5.00", "5.00", "to", "5.00", "5.0", "3"] for who in ("pole", "random")
    ]
    assert fastenv("muzero play pole").out.endswith("Return 5 in 5 steps.\n")


def test_every_kind_of_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my world.gpp").write_text(LAMP)
    Path("lakes.py").write_text(
        "import gymnasium\nlake = lambda size='4x4': gymnasium.make('FrozenLake-v1', map_name=size)"
    )
    for name, changes, actions, folder in [
        ("tcp", {}, 5, "tcp"),
        ("connect-four", {}, 7, "connect-four"),
        ("fastenv/Blocksworld-v0", {"blocks": 3}, 12, "Blocksworld-v0"),
        ("my world.gpp", {}, 1, "my_world"),
    ]:
        named = named_games.load(name, changes)
        assert isinstance(named.source, Model) and named.source.num_actions == actions
        with named.new_folder(Path("runs")) as first, named.new_folder(Path("runs")) as second:
            assert (first, second) == (Path(f"runs/muzero-{folder}-1"), Path(f"runs/muzero-{folder}-2"))
    for name, changes in [("lakes:lake", {"size": "8x8"}), ("lakes:FrozenLake-v1", {"map_name": "8x8"})]:
        named = named_games.load(name, changes)
        assert named.needs_naming and muzero.vector_env(named.source, 2).single_observation_space.n == 64


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train", "name a game"),
        ("train Cartpole-v1", "did you mean CartPole-v1?"),
        ("train Pendulum-v1", "must be Discrete"),
        ("train CartPole-v1 -a alphazero", "AlphaZero searches the true rules"),
        ("train CartPole-v1 --set size=3", "unexpected keyword argument 'size'"),
        ("train missing:Game", "cannot load missing:Game"),
        ("train os:sep", "must be a MuZeroGame"),
        ("train missing.gpp", "missing.gpp"),
        ("train tcp --option seed=1", "no option 'seed'"),
        ("train tcp --option width", "--option takes name=value"),
        ("train tcp --seconds 0", "seconds must be above 0"),
        ("train --resume a -o b", "leave out --output"),
        ("eval nowhere", "there is no checkpoint in nowhere"),
        ("eval latest", "there are no MuZero runs in output"),
        ("play connect-four", "connect-four is a game: follow it with"),
        ("eval run nim:Nim", "nim:Nim is a game"),
        ("eval uct", "name the game before uct"),
        ("eval tcp a b", "not 3 arguments"),
        ("play tic-tac-toe uct --side third", "third"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(fastenv, line, message):
    status, _, error = fastenv(f"muzero {line}")
    assert (status, error.count("\n")) == (2, 1) and message in error and not list(Path().iterdir())


@pytest.mark.parametrize(("fault", "workers"), [("shape", 0), ("nan reward", 0), ("raises", 0), ("is killed", 1)])
def test_a_game_that_goes_wrong_leaves_a_checkpoint_to_resume(fastenv, fault, workers):
    children = set(psutil.Process().children())
    options = f"--steps 400 -o run --workers {workers} --set after=30 {SMALL}"
    status, _, error = fastenv(f"muzero train {GAMES}:Faulty {options} --set", f"fault={fault}")
    assert status == 2 and re.fullmatch(r"error: .*Faulty\.get_next_state.*", error.splitlines()[-1])
    assert set(psutil.Process().children()) <= children
    agent = muzero.Agent.load("run", Faulty(fault))
    assert agent.record.counts.steps == 240 and agent.record.counts.updates and agent.act([[0, 0]])[0] in (0, 1)
    assert "400 steps" in fastenv(f"muzero train {GAMES}:Faulty --resume run --set after=99 --workers 0").out


def test_a_checkpoint_does_not_choose_code_to_run(fastenv):
    fastenv(f"muzero train CartPole-v1 --steps 16 -o run {SMALL}")
    Path("marker.py").write_text("open('imported', 'w').close()")
    saved = json.loads(Path("run/checkpoint.json").read_text())
    for notes in ({"game": "marker:Game"}, {"game": "marker:Game-v0"}, {"game": "Taxi-v4", "parameters": {"a": 1}}, {}):
        Path("run/checkpoint.json").write_text(json.dumps(saved | {"notes": notes}))
        assert re.search("name (it as )?the game", fastenv("muzero eval run").err) and not Path("imported").exists()


def test_without_torch_training_says_what_to_install(tmp_path):
    script = f"""
        import os, sys
        sys.modules["torch"] = sys.modules["safetensors"] = None
        sys.stderr = sys.stdout
        os.chdir({str(tmp_path)!r})
        from fastenv.cli import main
        print([main(line.split()) for line in ("muzero train tcp", "muzero eval run", "muzero eval Taxi-v4 random")])
    """
    output = output_of(script)
    assert output.count('pip install ".[muzero]"') == 2 and output.endswith("[2, 2, 0]")


def test_a_person_plays_in_a_terminal_and_leaves_with_ctrl_c():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fastenv", "muzero", "play", f"{GAMES}:Nim", "random", "--set", "sticks=9"]
    process = subprocess.Popen(command, cwd=ROOT, stdin=theirs, stdout=theirs, stderr=theirs)

    def until(ending, text=""):
        while not text.endswith(ending):
            assert select.select([ours], [], [], 120)[0], text
            text += os.read(ours, 4096).decode()
        return text

    try:
        assert until("quit): ").startswith("|" * 9 + "\r\n")
        os.write(ours, b"2\n")
        assert "'2' is not a legal move" in until("quit): ")
        os.write(ours, b"1\n")
        assert "\n" + "|" * 7 + "\r\nThe agent plays" in until("quit): ")
        # Python misses a signal that comes between its prompt and its read.
        while psutil.Process(process.pid).status() != psutil.STATUS_SLEEPING:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
