import csv
import itertools
import json
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import fastenv
from fastenv import sweeps, tabular, tcp
from fastenv.sweeps import heat, shards
from tests.runs import own_models

MODEL = tcp.model("client")
AXES = {"epsilon": [0.6, 0.1], "alpha": [0.05, 0.2, 0.5], "lam": [0.5, 0.9]}


def sweep(model=MODEL, algorithms=("q_learning", "sarsa_lambda"), **options):
    return fastenv.sweep(model, algorithms, **{"seeds": 5, "episodes": 31, "folder": None, **AXES, **options})


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return sweep(folder=tmp_path_factory.mktemp("output"))


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_each_line_of_the_csv_is_the_run_that_it_names(result):
    rows = rows_of(result.folder / "runs.csv")
    wanted = [
        (algorithm, *map(str, values))
        for algorithm, lams in (("q_learning", [""]), ("sarsa_lambda", AXES["lam"]))
        for values in itertools.product([0.1, 0.6], AXES["alpha"], lams, range(5))
    ]
    assert [tuple(row[name] for name in ("algorithm", "epsilon", "alpha", "lam", "seed")) for row in rows] == wanted
    for row in rows:
        settings = {name: float(row[name]) for name in result.grid.axes if row[name]}
        run = tabular.train(MODEL, row["algorithm"], agents=3, episodes=31, seed=int(row["seed"]), **settings)
        returns = run.returns[0].astype(float)
        assert float(row["final_return"]) == returns[-4:].mean()
        assert float(row["mean_return"]) == pytest.approx(returns.mean(), rel=1e-12)
        assert (float(row["greedy_value"]), float(row["regret"])) == (run.greedy_values[0], run.regret[0])
        assert (int(row["steps"]), row["overflowed"]) == (run.lengths[0].sum(), "0")


def test_the_table_holds_what_the_csv_does(result):
    rows, table = rows_of(result.folder / "runs.csv"), result.table()
    assert list(table) == list(rows[0])
    assert table.pop("algorithm").tolist() == [row["algorithm"] for row in rows]
    for name, column in table.items():
        np.testing.assert_array_equal(column, [float(row[name] or "nan") for row in rows])


@pytest.mark.parametrize("options", [{"shard_size": 7}, {"threads": 1}, {"threads": 3, "seeds": [4, 0, 1, 2, 3, 3]}])
def test_results_do_not_depend_on_how_the_work_is_cut(result, options):
    np.testing.assert_equal(sweep(**options).table(), result.table())


def test_regret_is_against_the_optimum_of_each_gamma():
    with pytest.warns(UserWarning, match="cannot rank the gammas"):
        table = sweep(gamma=[0.5, 0.9], metric="regret").table()
    optima = {gamma: tabular.solve(MODEL, gamma).start_value for gamma in (0.5, 0.9)}
    np.testing.assert_allclose(table["regret"] + table["greedy_value"], [optima[each] for each in table["gamma"]])


@pytest.mark.parametrize("episodes", [1, 10])
def test_the_last_tenth_of_a_short_run_is_its_last_episode(episodes):
    found = fastenv.sweep("tcp", "sarsa", seeds=3, episodes=episodes, folder=None)
    run = tabular.train(MODEL, "sarsa", seed=[0, 1, 2], episodes=episodes)
    assert found.scores["final_return"][0].tolist() == run.returns[:, -1].tolist()


@pytest.mark.parametrize("metric", sweeps.METRICS)
def test_the_ranking_has_students_intervals_and_the_best_first(result, metric):
    table, ranking = result.table(), result.ranking(metric)
    assert len(ranking) == 18
    assert [entry.mean for entry in ranking] == sorted((entry.mean for entry in ranking), reverse=metric != "regret")
    for entry in ranking:
        own = np.all([table[name] == value for name, value in entry.hyperparameters.items()], axis=0)
        samples = table[metric][own & (table["algorithm"] == entry.algorithm)]
        assert (len(samples), entry.mean) == (5, pytest.approx(samples.mean()))
        assert entry.margin == pytest.approx(scipy.stats.t.ppf(0.975, 4) * scipy.stats.sem(samples), rel=1e-3)
    assert result.ranking(metric, top=2) == ranking[:2]


def test_the_report(result):
    best, saved = result.ranking()[0], rows_of(result.folder / "ranking_final_return.csv")[0]
    assert (saved["rank"], saved["algorithm"], saved["seeds"]) == ("1", best.algorithm, "5")
    assert (float(saved["low"]), float(saved["high"])) == (best.mean - best.margin, best.mean + best.margin)
    assert result.files[-1].read_bytes().startswith(b"\x89PNG")
    assert json.loads((result.folder / "sweep.json").read_text())["axes"]["epsilon"] == [0.1, 0.6]


def test_equal_means_share_a_rank_and_one_seed_has_no_interval():
    ranking = fastenv.sweep(
        own_models.endless().model(), "sarsa", seeds=1, alpha=[0.1, 0.2, 0.3], folder=None
    ).ranking()
    assert [(entry.rank, entry.mean, math.isnan(entry.margin)) for entry in ranking] == [(1, 80, True)] * 3


def test_overflowing_runs_are_marked_counted_once_and_ranked_last(tmp_path):
    model = own_models.awkward(reward=3e38).model()
    with pytest.warns(RuntimeWarning, match="runs overflowed") as caught:
        found = sweep(model, "sarsa_lambda", alpha=[0.001, 1], lam=1, gamma=1, shard_size=5, folder=tmp_path)
    table, ranking = found.table(), found.ranking("greedy_value")
    assert len(caught) == 1
    assert np.array_equal(table["overflowed"], np.isnan(table["greedy_value"]))
    assert math.isnan(ranking[-1].mean) and not math.isnan(ranking[0].mean)
    assert found.folder.parent == tmp_path / "sweeps" and found.folder.name.startswith("red-frac_")


@pytest.mark.parametrize("metric", ["final_return", "regret"])
def test_a_cell_of_the_heat_map_is_the_best_configuration_with_its_values(result, metric):
    ranking, axes = result.ranking(metric), result.grid.axes
    panels = sweeps.heat_map(result, metric).axes[:2]
    for panel in panels:
        assert (panel.get_ylabel(), panel.get_xlabel()) == ("alpha", "epsilon")
        for (row, column), value in np.ndenumerate(panel.images[0].get_array()):
            cell = {"alpha": axes["alpha"][row], "epsilon": axes["epsilon"][column]}.items()
            own = (each for each in ranking if each.algorithm == panel.get_title())
            assert value == next(each.mean for each in own if cell <= each.hyperparameters.items())


def test_heat_maps_over_other_axes(result):
    assert sweeps.heat_map(result, axes=["alpha"]).axes[0].images[0].get_array().shape == (2, 3)
    assert sweeps.heat_map(result, axes=[]).axes[0].images[0].get_array().shape == (2, 1)
    cells = heat.best_cells(result, "regret", "q_learning", ["lam", "alpha"])
    assert cells.shape == (2, 3) and np.array_equal(*cells)
    with pytest.raises(ValueError, match="at most two of"):
        sweeps.heat_map(result, axes=["alpha", "beta"])


def test_close_values_get_labels_that_differ():
    panel = sweeps.heat_map(sweep(alpha=[0.1, 0.100001, 0.2])).axes[0]
    assert [label.get_text() for label in panel.get_yticklabels()] == ["0.1", "0.100001", "0.2"]


@given(st.lists(st.booleans(), min_size=90, max_size=90), st.integers(1, 100))
def test_shards_cover_each_unfinished_run_once(result, finished, size):
    found = list(shards.unfinished(result.grid, np.array(finished), size))
    assert [run for shard in found for run in shard.runs] == [run for run in range(90) if not finished[run]]
    for algorithm, runs in found:
        assert 1 <= len(runs) <= size and set(runs) <= set(result.grid.runs_of(algorithm))


def test_axes_as_they_are_typed():
    assert sweeps.parse_axis("alpha", ["0.1:0.5:5, 1", "1e-3:0.1:3:log"]) == [
        0.1,
        0.2,
        0.3,
        0.4,
        0.5,
        1,
        0.001,
        0.01,
        0.1,
    ]
    for text in ("", "0.1,", "a", "0:1", "0:1:1", "0:1:0.1", "0:1:3:log", "0.1:1:3:exp", "0:1:10000000000"):
        with pytest.raises(ValueError, match=r"alpha has '.*', but it takes numbers between commas"):
            sweeps.parse_axis("alpha", [text])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": ["sarsa", "dqn"]}, "no algorithm 'dqn'"),
        ({"algorithms": []}, "algorithms is empty"),
        ({"algorithms": "sarsa"}, "lam has no effect on sarsa"),
        ({"alpha": [0.1, math.nan]}, r"alpha\[1\] is nan"),
        ({"alpha": []}, "a number or a list"),
        ({"seed": 1}, "no argument 'seed': it takes seeds"),
        ({"epsilon_min": [0, 0.2]}, "must not be above epsilon"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"seeds": [1, -1]}, "a seed must be at least 0"),
        ({"seeds": range(2**70)}, "from 1 to 5,555,555 seeds"),
        ({"seeds": 10**7}, "at most 100,000,000 runs"),
        (dict.fromkeys(("alpha", "gamma", "lam"), np.linspace(0, 1, 1000)), "configurations must be at most"),
        ({"metric": "speed"}, "no metric 'speed'"),
        ({"shard_size": 0}, "shard_size must be at least 1"),
        ({"ray": "127.0.0.1:1", "threads": 2}, "threads are for one machine"),
        ({"changes": {"server_closes": 0.1}}, "given by name"),
        ({"model": 3}, "Model"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(options, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(folder=tmp_path, **options)
    assert not any(tmp_path.iterdir())
