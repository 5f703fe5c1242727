import numpy as np
import pytest
from scipy import stats

from fastenv import runs
from fastenv.runs.intervals import Estimate
from tests.runs.spreadsheets import WAYS, save_again


@pytest.mark.parametrize("count", [2, 3, 5, 6, 7, 30, 4096])
def test_intervals_are_students(count):
    samples = np.random.default_rng(0).normal(size=count)
    low, high = stats.ttest_1samp(samples, 0).confidence_interval()
    assert Estimate.of(samples) == pytest.approx(((low + high) / 2, (high - low) / 2), rel=1e-3)


def test_a_band_is_over_the_agents_means():
    returns = np.arange(3)[:, None] + np.arange(1000.0)
    curve = runs.Curve.of("", np.arange(1, 1001), returns, 2 * returns)
    assert curve.episodes[[0, -1]].tolist() == [5.5, 995.5]
    assert curve.returns[0] == pytest.approx([5.5, 4.303 / 3**0.5])
    assert curve.lengths[-1, 0] == 1991
    assert curve.final_return.mean == 950.5


@pytest.mark.parametrize("way", WAYS)
def test_a_per_episode_file_gives_its_agents_curve(train, way):
    outcome = train(agents=1, episodes=90)
    save_again(path := outcome.files.episodes("sarsa"), way)
    curve = runs.read_curve(path)
    for name in ("episodes", "returns", "lengths"):
        assert getattr(curve, name) == pytest.approx(getattr(outcome.curve, name))


def test_an_id_without_an_archive_falls_back_on_the_per_episode_file(train, tmp_path):
    files = train().files
    assert runs.read_curve(files.id, tmp_path).agents == 8
    files.archive.unlink()
    assert runs.read_curve(files.id, tmp_path).agents == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Episodes,Reward\n0,1\n", "line 1: there must be one column Timesteps"),
        ("Episodes,Reward,Timesteps\n", "line 1: no episodes"),
        ("Reward,Episodes,Timesteps\n1,0,1\n2,0,1\n", "line 3: episode 0 is given twice"),
        ("Episodes,Reward,Timesteps\n0,1,1\n1.5,1,1\n", r"line 3: episode 1\.5 is not a whole number"),
        ("Episodes,Reward,Timesteps\n-1,1,1\n", "line 2: episode -1 is out of range"),
        ("Episodes,Reward,Timesteps\n0,1e400,1\n", "line 2: Reward is inf, too large"),
    ],
)
def test_a_damaged_per_episode_file_is_refused(tmp_path, text, message):
    (tmp_path / "run.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        runs.read_curve(tmp_path / "run.csv")
