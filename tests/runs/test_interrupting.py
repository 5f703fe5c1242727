import contextlib
import signal

import numpy as np
import pytest

from fastenv import runs, tcp
from fastenv.runs import saving, training
from fastenv.tabular import training as learning


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def press_ctrl_c_in(monkeypatch, module, name):
    function = getattr(module, name)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return function(*arguments)

    monkeypatch.setattr(module, name, interrupted)


def stopped_in_training(folder, monkeypatch, **options):
    @contextlib.contextmanager
    def bar(*_):
        yield lambda finished: finished and signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(learning, "progress_bar", bar)
        with pytest.raises(runs.Stopped) as caught:
            runs.train(runs.plan("tcp", ["sarsa", "q_learning"], **options), folder, threads=1, log=False)
    assert caught.value.saved == [caught.value.unfinished]
    return caught.value.unfinished


def test_an_interrupted_run_repeats_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "GRACE_SECONDS", 60)
    files = stopped_in_training(tmp_path, monkeypatch, agents=200, episodes=10**6, record_every=1000)
    saved = runs.Archive.open(files.archive)
    assert 0 < saved.finished_episodes < 10**6
    (again,) = runs.train(runs.repeat(files.parameters), tmp_path, log=False)
    repeated = runs.Archive.open(again.files.archive)
    assert np.array_equal(repeated.q(tcp.model()), saved.q(tcp.model()))
    assert np.array_equal(repeated.returns(), saved.returns())
    settings = runs.resume(files.archive)[0].settings
    assert (settings.first_episode, settings.episodes) == (saved.finished_episodes, 10**6 - saved.finished_episodes)


def test_a_run_that_cannot_be_repeated_says_so(tmp_path, monkeypatch):
    files = stopped_in_training(tmp_path, monkeypatch, agents=1, envs=5, episodes=10**6)
    with pytest.warns(UserWarning, match="will differ"):
        runs.repeat(files.parameters)


@pytest.mark.parametrize(("module", "name"), [(saving, "write_q"), (training, "_summary")])
def test_ctrl_c_while_saving_or_between_runs_keeps_the_finished_one(tmp_path, monkeypatch, module, name):
    press_ctrl_c_in(monkeypatch, module, name)
    with pytest.raises(runs.Stopped) as caught:
        runs.train(runs.plan("tcp", ["sarsa", "q_learning"], agents=8, episodes=30), tmp_path)
    (files,) = caught.value.saved
    assert caught.value.unfinished is None
    assert files.dates.read_text() == f"{files.id},sarsa\n"
    assert runs.repeat(files.parameters)[0].settings.episodes == 30
