"""Disks that fill up, folders that fail, and commands that are killed."""

import errno
import os
import re
import signal
import tempfile
import time

import numpy as np
import pytest

from fastenv import runs, tabular, tcp
from fastenv.runs import saving, writing
from tests import processes
from tests.runs.limits import files_of_at_most


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_run_that_could_not_be_written_does_not_start(train, tmp_path, monkeypatch):
    monkeypatch.setattr(tabular, "train", lambda *_, **__: pytest.fail("training began"))
    with files_of_at_most(10**7), pytest.raises(OSError, match=r"cannot write 1\d\.\d MB to .*\.npz: File too large"):
        train(agents=4096, episodes=500)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{}, {"record_every": 3}, {"envs": 3, "episodes": 3000}, {"episodes": 20_000}])
def test_the_room_that_is_held_is_enough(train, options):
    outcome = train(algorithm="sarsa_lambda", **options)
    files, held = outcome.files, saving._sizes(outcome.files, outcome.request)
    held[files.episodes("sarsa_lambda")] = held.pop(files.episodes("<algorithm>"))
    assert set(files_in(files.folder)) == {*held, files.log, files.dates}
    assert all(path.stat().st_size <= size for path, size in held.items())


def test_a_step_log_that_does_not_fit_costs_only_itself(train, tmp_path):
    with files_of_at_most(10**7), pytest.warns(UserWarning, match="without its step log: File too large"):
        files = train(episodes=40_000).files
    assert runs.repeat("latest", folder=tmp_path)[0].settings.episodes == 40_000
    assert not list(files.log.parent.iterdir())


def test_a_run_whose_folder_fails_during_training_is_saved_elsewhere(tmp_path, monkeypatch):
    learn, folder = tabular.train, tmp_path / "output"

    def learn_and_spoil(*arguments, **options):
        folder.touch()
        return learn(*arguments, **options)

    monkeypatch.setattr(tabular, "train", learn_and_spoil)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(OSError, match=r"cannot write .*output: .* The run is saved in") as caught:
        runs.train(runs.plan("tcp", ["sarsa"], agents=8, episodes=30, seed=5), folder)
    files = runs.RunFiles.named("latest", tmp_path / re.search(r"fastenv_\w+", str(caught.value))[0])
    expected = learn(tcp.model(), "sarsa", agents=8, episodes=30, seed=5).q
    assert np.array_equal(runs.Archive.open(files.archive).q(tcp.model()), expected)


def test_a_failed_write_names_its_file_and_keeps_the_old_one(tmp_path):
    (path := tmp_path / "q.csv").write_text("old")
    with files_of_at_most(10**7), pytest.raises(OSError) as caught:
        writing.write_rows(path, [["a" * 1000]] * 20_000)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_file_keeps_its_permissions_and_a_link_its_target(tmp_path):
    (private := tmp_path / "private.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(private)
    writing.write_rows(link, [["new"]])
    assert (link.is_symlink(), private.read_text(), private.stat().st_mode & 0o777) == (True, "new\n", 0o600)


@pytest.mark.parametrize("write", [writing.require_writable, lambda path: writing.write_rows(path, [])])
def test_a_pipe_is_not_replaced(tmp_path, write):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        write(pipe)
    assert pipe.is_fifo()


def test_a_link_to_a_missing_folder_is_refused_before_training(tmp_path):
    (link := tmp_path / "output").symlink_to(tmp_path / "unmounted" / "output")
    with pytest.raises(OSError, match=r"cannot write .*: No such file"):
        writing.require_writable(link / "log_dates.log")


def test_a_kill_while_saving_leaves_no_run_and_its_draft_goes_later(train, tmp_path):
    earlier = train().files
    program = f"""
        import os, signal, numpy
        from fastenv import runs
        numpy.savez = lambda file, **_: (file.write(b"half"), file.flush(), os.kill(os.getpid(), signal.SIGKILL))
        runs.train(runs.plan("tcp", ["sarsa"], agents=8, episodes=30), {str(tmp_path)!r})
    """
    with processes.start(program) as process:
        assert process.wait() == -signal.SIGKILL
    assert runs.RunFiles.named("latest", tmp_path) == earlier
    (draft,) = earlier.archive.parent.glob(".*")
    train()
    assert draft.exists()  # it might be that of a command that is still writing
    os.utime(draft, (time.time() - 2 * 3600,) * 2)
    train()
    assert not draft.exists()
