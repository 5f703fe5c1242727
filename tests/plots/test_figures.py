import numpy as np
import pytest

from fastenv import catalog, plots, runs, tabular


def curve(label="run", agents=5):
    returns = np.random.default_rng(0).normal(-12345, 100, size=(agents, 60))
    return runs.Curve.of(label, np.arange(1, 61) * 10**4, returns, -returns)


def test_lines_and_bands_are_the_curves_numbers():
    drawn = curve()
    for axes, values in zip(plots.learning_curves([drawn]).axes, (drawn.returns, drawn.lengths), strict=True):
        mean, margin = values.T
        assert np.array_equal(axes.lines[0].get_xydata().T, [drawn.episodes, mean])
        assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {*(mean - margin), *(mean + margin)}


@pytest.mark.parametrize("count", [1, 24])
def test_nothing_is_clipped_and_the_legend_covers_nothing(count):
    figure = plots.learning_curves([curve("_$\\frac{$ " + "long name " * 30, agents=1)] * count, "$^^$ title " * 30)
    figure.draw_without_rendering()
    legend = figure.legends[0]
    assert all(text.get_text().startswith("_$\\frac{$ long") for text in legend.get_texts())
    assert figure.bbox_inches.count_contains(figure.get_tightbbox().corners()) == 4
    assert not any(legend.get_window_extent().overlaps(axes.get_tightbbox()) for axes in figure.axes)


def test_a_single_point_shows_its_interval_at_a_whole_episode():
    returns = np.array([[1.0], [2.0], [3.0]])
    axes = plots.learning_curves([runs.Curve.of("", np.array([1]), returns, returns)]).axes[0]
    assert axes.collections[-1].get_segments()[0][:, 1] == pytest.approx(2 + np.array([-1, 1]) * 4.303 / 3**0.5)
    assert all(tick.is_integer() for tick in axes.get_xticks())


def test_too_many_curves_are_refused():
    with pytest.raises(ValueError, match="1 to 24 runs, not 25"):
        plots.learning_curves([curve()] * 25)


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_name_chooses_the_format(tmp_path, name, start):
    assert plots.save(plots.learning_curves([curve()]), tmp_path / "new" / name).read_bytes().startswith(start)


def test_the_diagram_marks_live_states_only():
    named = catalog.load("tcp")
    figure = plots.policy_diagram(runs.Policy.greedy(named, tabular.solve(named.model).q))
    assert {"start\n▸ SYN", "established\n▸ FIN", "closed_listen"} <= {text.get_text() for text in figure.axes[0].texts}
