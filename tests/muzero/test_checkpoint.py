import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fastenv
from fastenv import batch
from fastenv.muzero import Agent, CheckpointError, GameError, checkpoint, metrics_plot, train
from fastenv.muzero.optimiser import Optimiser
from fastenv.runs.writing import DRAFT
from tests.muzero.own_games import Faulty, Nim, Walk

GAME = fastenv.games.tic_tac_toe()
QUICK = {"batch_size": 16, "reuse": 2, "simulations": 3, "width": 8, "num_envs": 8, "seed": 0}
STICKS = np.eye(5)[1:]


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr(metrics_plot, "plot_metrics", lambda folder: None)


@pytest.fixture
def run(tmp_path):
    train(Nim, steps=96, folder=tmp_path / "run", notes={"made by": "a test"}, **QUICK)
    return tmp_path / "run"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def part(folder, name):
    return checkpoint.read_part(folder, checkpoint.read(folder), name)


@pytest.mark.parametrize("algorithm", ["muzero", "alphazero"])
def test_a_loaded_agent_searches_as_it_did(algorithm, tmp_path):
    agent, states = train(GAME, algorithm, steps=128, **QUICK), batch.reset(GAME, 1)
    agent.save(tmp_path)
    loaded = Agent.load(tmp_path, GAME)
    assert (loaded.search(states).q == agent.search(states).q).all() and loaded.search(states).value != 0
    assert (loaded.metrics, loaded.settings) == (agent.metrics, agent.settings)
    assert train(GAME, steps=256, folder=tmp_path, resume=True).metrics[-1].steps == 256
    with pytest.raises(TypeError, match="pass that model"):
        Agent.load(tmp_path)


def test_a_run_resumes_with_its_optimiser_replay_and_metrics(run):
    before, first = checkpoint.read(run), part(run, "training")
    agent = train(Nim, steps=200, folder=run, resume=True, learning_rate=1e-3)
    after, second = checkpoint.read(run), part(run, "training")
    assert after.counts.steps == 200 and agent.metrics[: len(before.metrics)] == before.metrics
    assert (after.settings.learning_rate, after.settings.width, after.notes) == (1e-3, 8, {"made by": "a test"})
    assert second["optimiser/0.step"] == after.counts.updates > first["optimiser/0.step"] > 0
    assert len(second["replay/frame"]) == 200 and (second["replay/frame"][:96] == first["replay/frame"]).all()
    assert len(list(run.iterdir())) == 5
    with pytest.warns(UserWarning, match="has spent its budget"):
        assert train(Nim, folder=run, resume=True).metrics == agent.metrics


def test_a_version_1_run_resumes_with_its_golog_states(tmp_path):
    """It was saved by 0.2.0, where a state of this domain had 3 words."""
    model, folder = fastenv.golog.domains.blocksworld(17), tmp_path / "run"
    shutil.copytree(Path(__file__).parent / "stored" / "version_1", folder)
    old = part(folder, "training")
    train(model, steps=16, folder=folder, resume=True)
    states = part(folder, "training")["replay/state"]
    assert (old["replay/state"].shape, states.shape, checkpoint.read(folder).version) == ((8, 3), (16, 5), 2)
    assert (batch.observe(model, states[:8]) == old["replay/frame"]).all()
    assert (batch.legal(model, states[:8]) == old["replay/mask"]).all()


def test_a_run_is_never_overwritten_or_resumed_as_another(run):
    before = contents(run)
    for attempt, error, message in [
        (lambda: train(Nim, folder=run), FileExistsError, "holds a run already: resume it"),
        (lambda: Agent.load(run).save(run), FileExistsError, "holds a run already"),
        (lambda: train(Nim, folder=run, resume=True, width=16), ValueError, "has width=8, and cannot resume with 16"),
        (lambda: train(Nim, folder=run, resume=True, seed=1), ValueError, "has seed=0"),
        (lambda: train(Walk, folder=run, resume=True), CheckpointError, "another game, Nim: it has actions 2, not 3"),
        (lambda: Agent.load(run, Nim(6)), CheckpointError, r"observation shape \(5,\), not \(7,\)"),
        (lambda: Agent.load(run, GAME), CheckpointError, "another game"),
        (lambda: train(Nim, folder=run / "typo", resume=True), CheckpointError, "there is no checkpoint in"),
        (lambda: train(Nim, folder=run / "metrics.csv"), OSError, "cannot write"),
    ]:
        with pytest.raises(error, match=message):
            attempt()
    assert contents(run) == before


def test_damage_is_named(run, tmp_path):
    def edited(**changes):
        return lambda data: json.dumps(json.loads(data) | changes).encode()

    fields = json.loads((run / "checkpoint.json").read_text())
    damages = [
        ("network-*", lambda data: data[:-1] + bytes([data[-1] ^ 1]), r"network-.* is damaged"),
        ("training-*", lambda data: data[: len(data) // 2], r"training-.* is damaged"),
        ("network-*", None, "is missing"),
        ("*.json", lambda data: data[:-20], r"checkpoint\.json is damaged"),
        ("*.json", lambda data: b"", r"checkpoint\.json is damaged"),
        ("*.json", lambda data: b"[" * 10**5, r"checkpoint\.json is damaged"),
        ("*.json", lambda data: b"[1]", "is not a checkpoint of"),
        ("*.json", edited(version=3), "format version 3"),
        ("*.json", edited(digests={"network": "../../x"}), "is damaged"),
        ("*.json", edited(settings=fields["settings"] | {"width": -1}), "width must be at least"),
        ("*.json", edited(settings=fields["settings"] | {"width": 10}), "does not fit"),
        ("*.json", edited(task=fields["task"] | {"shape": "wide"}), "is damaged"),
        ("*.json", edited(task=fields["task"] | {"kind": "board"}), "does not suit"),
        ("*.json", edited(task=fields["task"] | {"kind": "categories"}), "does not suit"),
        ("*.json", edited(counts={"steps": "many"}), "is damaged"),
        *(("*.json", edited(**{name: None}), "checkpoint") for name in fields),
    ]
    for number, (pattern, damage, message) in enumerate(damages):
        copy = Path(shutil.copytree(run, tmp_path / str(number)))
        (path,) = copy.glob(pattern)
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
        before = contents(copy)
        with pytest.raises(CheckpointError, match=message):
            train(Nim, steps=200, folder=copy, resume=True)
        assert contents(copy) == before


def test_a_checkpoint_that_an_editor_has_saved_still_loads(run):
    path, wanted = run / "checkpoint.json", Agent.load(run).search(STICKS).q
    text = path.read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(text, encoding, newline="\r\n")
        assert (Agent.load(run).search(STICKS).q == wanted).all()


@pytest.mark.parametrize("written", [0, 1, 2])
def test_a_save_that_fails_part_way_leaves_the_last_checkpoint(run, monkeypatch, written):
    wanted, write, calls = Agent.load(run).search(STICKS).q, checkpoint._write_whole, iter(range(99))

    def until_the_disk_is_full(path, data):
        if checkpoint.read(run).counts.steps == 96 and next(calls) >= written:
            raise OSError("no space left")
        write(path, data)

    def fill_the_disk(agent, metrics):
        monkeypatch.setattr(checkpoint, "_write_whole", until_the_disk_is_full)

    with pytest.raises(OSError, match="no space left"):
        train(Nim, steps=200, folder=run, resume=True, callbacks=fill_the_disk)
    assert (Agent.load(run).search(STICKS).q == wanted).all() and part(run, "training")


def test_ctrl_c_saves_the_run_once_its_update_is_whole(tmp_path, monkeypatch):
    def interrupted(optimiser, rate, step=Optimiser.step):
        signal.raise_signal(signal.SIGINT)
        step(optimiser, rate)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Optimiser, "step", interrupted)
        train(Nim, steps=160, folder=tmp_path, **QUICK)
    assert checkpoint.read(tmp_path).counts.updates == part(tmp_path, "training")["optimiser/0.step"] == 1
    assert train(Nim, folder=tmp_path, resume=True).metrics[-1].steps == 160


@pytest.mark.parametrize(("fault", "after", "workers"), [("shape", 12, 0), ("raises", 0, 0), ("is killed", 12, 1)])
def test_a_game_that_goes_wrong_leaves_a_whole_checkpoint(fault, after, workers, tmp_path):
    with pytest.raises(GameError, match=r"Faulty\.get_next_state"):
        train(Faulty(fault, after=after), steps=1000, folder=tmp_path, workers=workers, **QUICK)
    assert train(Faulty(fault, after=99), steps=128, folder=tmp_path, resume=True, workers=0).metrics[-1].steps == 128
    assert len(part(tmp_path, "training")["replay/value"]) == 128


def test_two_new_runs_never_share_a_folder(tmp_path):
    class Overtaken(Nim):
        def set_seed(self, seed):
            if not (tmp_path / "checkpoint.json").exists():
                train(Nim, steps=16, folder=tmp_path, **QUICK)

    with checkpoint.locked(tmp_path), pytest.raises(BlockingIOError, match="another run is training"):
        train(Nim, steps=16, folder=tmp_path, **QUICK)
    with pytest.raises(FileExistsError, match="holds a run already"):
        train(Overtaken, steps=32, folder=tmp_path, workers=0, **QUICK)
    assert checkpoint.read(tmp_path).counts.steps == 16


def test_an_agent_loads_while_its_run_saves(run, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.setattr(checkpoint, "read_part", read_part)
        train(Nim, steps=200, folder=run, resume=True)
        return read_part(*arguments)

    read_part = checkpoint.read_part
    monkeypatch.setattr(checkpoint, "read_part", overtaken)
    assert Agent.load(run).record.counts.steps == 200


def test_a_callback_that_raises_loses_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(Nim, steps=160, folder=tmp_path, callbacks=lambda _, metrics: 0 / (metrics.steps - 96), **QUICK)
    assert checkpoint.read(tmp_path).counts.steps == 96


def test_a_run_resumes_after_a_kill(tmp_path):
    program = (
        "from tests.muzero.own_games import Nim; from fastenv.muzero import train\n"
        f"train(Nim, seconds=300, folder={str(tmp_path)!r}, checkpoint_seconds=1e-3, **{QUICK})"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2]) as process:
        try:
            while not (tmp_path / "checkpoint.json").exists() or checkpoint.read(tmp_path).counts.updates < 5:
                assert process.poll() is None
                time.sleep(0.05)
            with pytest.raises(BlockingIOError, match="another run is training in"):
                train(Nim, folder=tmp_path, resume=True)
        finally:
            process.kill()
    (tmp_path / f"{DRAFT}0").touch()  # as a kill leaves, if it comes during a save
    steps = checkpoint.read(tmp_path).counts.steps + 80
    assert train(Nim, steps=steps, folder=tmp_path, resume=True).metrics[-1].steps == steps
    assert len(list(tmp_path.iterdir())) == 5
