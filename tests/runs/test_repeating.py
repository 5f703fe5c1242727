import re

import numpy as np
import pytest

from fastenv import runs
from tests.runs.spreadsheets import WAYS, save_again

AWKWARD = "tests.runs.own_models:awkward"
ORIGINAL = "algorithm_used,qlearning\nepsilon,0.2\nmax_steps,90\ntotal_episodes,1000\nalpha,0.05\ngamma,0.8\n"


def results(files):
    with np.load(files.archive) as arrays:
        return [arrays[name].tobytes() for name in ("q", "returns", "lengths", "episodes")]


def assert_repeats(files, model=None):
    (again,) = runs.train(runs.repeat(files.parameters, model), files.folder, threads=1)
    assert again.files.id != files.id
    assert results(again.files) == results(files)
    assert again.files.log.read_bytes() == files.log.read_bytes()
    return again.files


def edit(path, pattern, new):
    text, count = re.subn(pattern, new, path.read_text(), flags=re.MULTILINE)
    assert count == 1
    path.write_text(text)


@pytest.mark.parametrize(
    "options",
    [
        {"seed": None, "agent": 3},
        {"seed": 2**64 - 1, "epsilon": 0.1 + 0.2, "alpha": 1e-5, "changes": {"server_closes": 1 / 3}},
        {"envs": 5, "record_every": 7, "epsilon_decay": 0.9, "epsilon_min": 0.125, "max_episode_steps": 9},
    ],
)
def test_a_run_repeats_bit_for_bit(train, options):
    files = train(**options).files
    assert assert_repeats(files).parameters.read_bytes() == files.parameters.read_bytes()


def test_parameters_keep_their_types(train):
    files = train(AWKWARD, changes={"reward": 3, "label": "=true", "loud": True}).files
    parameters = runs.repeat(files.parameters, AWKWARD)[0].named.parameters
    assert repr(parameters) == "{'reward': 3.0, 'label': '=true', 'loud': True}"
    assert runs.repeat(train(AWKWARD).files.parameters, AWKWARD)[0].named.parameters["label"] == "7"


@pytest.mark.parametrize("way", WAYS)
def test_a_file_saved_again_repeats_the_run(train, way):
    files = train(seed=None, alpha=0.125, changes={"close_reward": 1.375}).files
    save_again(files.parameters, way)
    assert_repeats(files)


@pytest.mark.parametrize(
    ("options", "line"),
    [({"seed": 2**60 + 1}, "10: seed"), ({"epsilon": 0.1 + 0.2}, "4: epsilon"), ({"changes": {"acks_fin": 1 / 3}}, "")],
)
def test_a_rounded_number_is_refused(train, options, line):
    files = train(**options).files
    save_again(files.parameters, "fifteen_digits")
    with pytest.raises(ValueError, match=f"line {line}.* not the value that was saved"):
        runs.repeat(files.parameters)


def test_an_edit_counts_once_the_checksums_are_deleted(train):
    path = train().files.parameters
    edit(path, "^alpha,.*", "alpha,0.5,a remark")
    with pytest.raises(ValueError, match=r"line 7: alpha is '0\.5'.* delete the checksums on line 3"):
        runs.repeat(path)
    edit(path, "^checksums,.*", "")
    assert runs.repeat(path)[0].settings.alpha == 0.5


@pytest.mark.parametrize(
    ("pattern", "new", "message"),
    [
        ("^machine.acks_fin,.*\n", "", "line 3: 1 of the rows that were saved are missing"),
        ("^seed,.*\n", "", "without a value for seed"),
        ("^alpha,.*", "alpha,1.5", "line 7: alpha is 1.5, but it must be from 0 to 1"),
        ("^alpha,.*", "alpha,0,05", "line 7: alpha must have one value"),
        ("^agents,.*", "agents,8.5", "line 11: agents must be a whole number"),
        ("^gamma,", "alpha,", "line 8: alpha was already given on line 7"),
        ("^checksums,", "checksums,?", "line 3: the checksums are damaged"),
        ("^format_version,1", "format_version,2", "line 2: the format version is 2"),
        (",sarsa$", ",dqn", "line 1: there is no algorithm 'dqn'"),
    ],
)
def test_damage_is_named_with_its_line(train, pattern, new, message):
    path = train().files.parameters
    edit(path, pattern, new)
    with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
        runs.repeat(path)


@pytest.mark.parametrize("extra", ["", "lambda,None\noptimal_policy,1,2,4\npath,\"['start_1']\"\n"])
def test_the_original_tools_file_gives_a_new_run_and_says_so(tmp_path, extra):
    (path := tmp_path / "old.csv").write_text(ORIGINAL + extra)
    with pytest.warns(UserWarning, match="no seed or machine"):
        (request,) = runs.repeat(path)
    settings = request.settings
    assert (request.named.name, settings.algorithm, settings.episodes) == ("tcp", "q_learning", 1000)
    assert (settings.epsilon, settings.gamma, settings.max_episode_steps) == (0.2, 0.8, 90)
    assert settings.seed < 10**9


@pytest.mark.parametrize("seed", ["1.15292E+18", "1152921504606850000"])
def test_a_rounded_seed_is_refused_without_checksums_too(tmp_path, seed):
    (path := tmp_path / "old.csv").write_text(f"{ORIGINAL}seed,{seed}\n")
    with pytest.raises(ValueError, match=r"line 7: .* rounded"):
        runs.repeat(path)


def test_resuming_an_archive_equals_one_longer_run(train, tmp_path):
    whole, half = train(episodes=40).files, train(episodes=20).files
    (rest,) = runs.train(runs.resume(half.id, folder=tmp_path), tmp_path)
    assert results(rest.files)[0] == results(whole)[0]
    assert runs.Archive.open(rest.files.archive).episodes().tolist() == list(range(21, 41))
    assert whole.log.read_text() == half.log.read_text() + rest.files.log.read_text()


@pytest.mark.parametrize("source", ["q", "archive"])
def test_a_resumed_run_repeats_after_its_source_is_gone(train, tmp_path, source):
    path = getattr(train(changes={"server_closes": 0.5}).files, source)
    (resumed,) = runs.train(runs.resume(path), tmp_path)
    assert resumed.request.named.parameters["server_closes"] == 0.5
    assert resumed.request.q.any()
    path.unlink()
    assert_repeats(resumed.files)
    np.save(resumed.files.first_q, np.zeros((16, 5), np.float32))
    with pytest.raises(ValueError, match="does not hold the tables"):
        runs.repeat(resumed.files.parameters)


def test_a_file_never_chooses_code_to_import(train, tmp_path, monkeypatch):
    files = train(AWKWARD).files
    monkeypatch.setattr("importlib.import_module", lambda name: pytest.fail(f"imported {name}"))
    for read, path in [(runs.repeat, files.parameters), (runs.resume, files.archive), (runs.evaluate, files.q)]:
        with pytest.raises(ValueError, match="not bundled"):
            read(path)
    with pytest.raises(ValueError, match="not of 'tcp'"):
        runs.repeat(files.parameters, "tcp")
    assert runs.read_curve(files.archive).agents == 8
    monkeypatch.undo()
    assert_repeats(files, AWKWARD)
