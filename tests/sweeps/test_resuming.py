import io
import shutil
import signal
import time

import numpy as np
import pytest

import fastenv
from fastenv import sweeps
from fastenv.sweeps import shards
from tests import processes

REQUEST = {"model": "tcp", "algorithms": ["sarsa"], "alpha": [0.1, 0.2], "seeds": 10, "episodes": 20, "draw": False}


def sweep(folder, **options):
    return fastenv.sweep(**{**REQUEST, "shard_size": 5, "folder": folder, **options})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def trained(monkeypatch):
    """The runs that are trained."""
    runs, train = [], shards.train_shard

    def noting(*arguments):
        runs.extend(arguments[-1].runs)
        return train(*arguments)

    monkeypatch.setattr(shards, "train_shard", noting)
    return runs


def test_only_what_is_missing_is_trained_again(tmp_path, trained):
    first = sweep(tmp_path)
    before = (first.folder / "runs.csv").read_bytes()
    (first.folder / "shards" / "5-10.npz").unlink()
    trained.clear()
    second = sweep(tmp_path, shard_size=3, alpha=[0.2, 0.1], metric="regret")
    assert (trained, second.resumed, second.folder) == ([5, 6, 7, 8, 9], 15, first.folder)
    assert (first.folder / "runs.csv").read_bytes() == before


@pytest.mark.parametrize(
    "change",
    [
        {"algorithms": ["q_learning"]},
        {"alpha": [0.1, 0.3]},
        {"gamma": 0.5},
        {"seeds": range(1, 11)},
        {"episodes": 21},
        {"max_episode_steps": 9},
        {"changes": {"server_closes": 0.1}},
        {"model": fastenv.tcp.model("client", server_closes=0.1)},
    ],
    ids=str,
)
def test_another_sweep_neither_uses_nor_touches_the_saved_one(tmp_path, change):
    first = sweep(tmp_path)
    before = contents(first.folder)
    second = sweep(tmp_path, **change)
    assert second.resumed == 0 and second.folder != first.folder
    assert contents(first.folder) == before


def test_a_shard_copied_from_another_sweep_is_refused(tmp_path):
    first, second = sweep(tmp_path), sweep(tmp_path, episodes=21)
    shutil.copy(second.folder / "shards" / "0-5.npz", first.folder / "shards")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"0-5\.npz belongs to another sweep"):
        sweep(tmp_path)
    assert contents(tmp_path) == before


def with_a_pickle(content):
    with np.load(io.BytesIO(content)) as saved:
        np.savez(file := io.BytesIO(), **{**saved, "scores": saved["scores"].astype(object)})
    return file.getvalue()


def with_a_flipped_bit(content):
    place = content.index(b"PK\1\2") - 9  # in the last score
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:-30], with_a_pickle, with_a_flipped_bit])
def test_a_damaged_shard_is_set_aside_and_trained_again(tmp_path, damage):
    first = sweep(tmp_path)
    path = first.folder / "shards" / "5-10.npz"
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.warns(UserWarning, match=r"5-10\.npz was damaged"):
        second = sweep(tmp_path)
    assert (second.resumed, path.with_suffix(".damaged").read_bytes()) == (15, damaged)
    np.testing.assert_equal(second.table(), first.table())


def test_no_changed_byte_of_a_shard_changes_the_results(tmp_path):
    first = sweep(tmp_path, shard_size=20)
    store = sweeps.store.Store.of(tmp_path, "tcp", fastenv.tcp.model("client"), first.grid)
    path, right = first.folder / "shards" / "0-20.npz", np.zeros(20, shards.SCORE)
    whole = path.read_bytes()
    assert store.load(right).all()
    with pytest.warns(UserWarning, match="damaged"):
        for place in range(0, len(whole), 3):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x5A]) + whole[place + 1 :])
            finished = store.load(scores := np.zeros_like(right))
            assert np.array_equal(scores[finished], right[finished])


def test_a_renamed_shard_is_not_taken_for_other_runs(tmp_path):
    first = sweep(tmp_path)
    (first.folder / "shards" / "0-5.npz").replace(first.folder / "shards" / "5-10.npz")
    with pytest.warns(UserWarning, match="damaged"):
        np.testing.assert_equal(sweep(tmp_path).table(), first.table())


def test_ctrl_c_keeps_the_finished_shards(tmp_path, monkeypatch):
    train = shards.train_shard

    def interrupted(*arguments):
        if arguments[-1].runs.start == 10:
            raise KeyboardInterrupt
        return train(*arguments)

    with monkeypatch.context() as patch, pytest.raises(sweeps.Stopped, match="10 of 20 runs saved"):
        patch.setattr(shards, "train_shard", interrupted)
        sweep(tmp_path)
    assert sweep(tmp_path).resumed == 10


def test_a_killed_sweep_resumes(tmp_path):
    request = {"seeds": 5000, "episodes": 200, "shard_size": 5}
    with processes.start(f"import fastenv; fastenv.sweep(folder={str(tmp_path)!r}, **{REQUEST | request})") as process:
        while process.poll() is None and not any(tmp_path.rglob("*.npz")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = sweep(tmp_path, **request | {"shard_size": None})
    assert 0 < resumed.resumed < 10_000
    np.testing.assert_equal(resumed.table(), sweep(None, **request | {"shard_size": None}).table())


def test_a_folder_that_cannot_be_written_is_refused_before_training(tmp_path, trained):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="cannot write"):
        sweep(tmp_path / "file")
    assert not trained
