from pathlib import Path

import numpy as np
import pytest

from fastenv import runs, tcp

# Written by the first release. They are never written again: every later release must read them.
STORED = Path(__file__).parent / "stored"


def test_a_version_1_run_opens_and_repeats(tmp_path):
    saved = runs.Archive.open(STORED / "version_1.npz")
    assert (saved.recipe.model, saved.recipe.parameters["server_closes"]) == ("tcp", 0.25)
    assert runs.read_curve(saved.path).agents == 3
    assert runs.evaluate(saved.path, episodes=10).agent == 1
    assert runs.resume(saved.path)[0].settings.first_episode == 12
    assert runs.read_q(STORED / "version_1_Q.csv", tcp.model()) == pytest.approx(saved.q(tcp.model())[1], abs=1e-4)
    (again,) = runs.train(runs.repeat(STORED / "version_1_parameters.csv"), tmp_path)
    assert np.array_equal(runs.Archive.open(again.files.archive).q(tcp.model()), saved.q(tcp.model()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format version is 2"),
        ({"description": "{}"}, "damaged"),
        ({"q": np.zeros((2, 16, 5))}, r"damaged.*shape \(2, 16, 5\)"),
        ({"q": np.array([print], object)}, "damaged.*allow_pickle"),
        ({"row_names": list("abcdefghijklmnop")}, "rows are not tcp's"),
    ],
)
def test_a_wrong_archive_is_refused(tmp_path, changes, message):
    with np.load(STORED / "version_1.npz") as arrays:
        np.savez(tmp_path / "run.npz", **{**arrays, **changes})
    with pytest.raises(ValueError, match=rf"run\.npz.*{message}"):
        runs.evaluate(tmp_path / "run.npz")


@pytest.mark.parametrize("kept", [0, 3000])
def test_an_archive_cut_short_is_refused(tmp_path, kept):
    (tmp_path / "run.npz").write_bytes((STORED / "version_1.npz").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"run\.npz is damaged"):
        runs.read_curve(tmp_path / "run.npz")


def test_any_changed_byte_of_an_arrays_header_is_noticed(train):
    path = train(agents=64).files.archive
    whole = path.read_bytes()
    start = whole.index(b"\x93NUMPY", whole.index(b"q.npy"))
    for place in range(start, start + 80):
        for change in (1, 6, 0x5A):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ change]) + whole[place + 1 :])
            with pytest.raises(ValueError, match="is damaged"):
                runs.Archive.open(path).q(tcp.model())
