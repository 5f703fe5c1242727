"""examples/play.c, compiled and run with no Python, beside the same program on `fastenv.batch`."""

import subprocess

import numpy as np
import pytest

from fastenv import batch, catalog, games, golog, tabular, tcp
from fastenv.cli import main
from tests.test_docs import ROOT, blocks

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
EPISODES, SEED = 64, 7


def played_in_c(folder):
    linking = [f"-I{folder}", f"-L{folder}", "-lmodel", f"-Wl,-rpath,{folder}", "-o", folder / "play"]
    subprocess.run(["cc", "-std=c11", *STRICT, ROOT / "examples" / "play.c", *linking], check=True)
    assert "python" not in subprocess.check_output(["ldd", folder / "play"], text=True).replace(str(folder), "")
    return subprocess.check_output([folder / "play"], env={}, text=True).strip()


def fnv(checksum, *arrays):
    for byte in b"".join(array.tobytes() for array in arrays):
        checksum = (checksum ^ byte) * 16777619 & 0xFFFFFFFF
    return checksum


def played_in_python(model, policy=None):
    states, checksum, total = batch.reset(model, EPISODES, seed=SEED), 2166136261, 0.0
    for step in range(1, min(100, model.time_limit(None)) + 1):
        masks = batch.legal(model, states)
        checksum = fnv(checksum, batch.observe(model, states), masks)
        if policy is None:
            legal = [np.flatnonzero(mask).tolist() or [0] for mask in masks]
            actions = [each[(checksum >> episode % 24) % len(each)] for episode, each in enumerate(legal)]
        else:
            actions = np.maximum(policy[batch.rows(model, states)], 0)
        states, rewards, _ = results = batch.step(model, states, actions, seed=SEED, step=step)
        checksum, total = fnv(checksum, *results), total + rewards.sum(dtype=float)
    return f"{model.name}: rewards per episode {total / EPISODES:.3f}, checksum {checksum:08x}"


def export(folder, *arguments):
    assert main(["export", *map(str, arguments), "--name", "model", "--to", str(folder)]) == 0


def test_tcp_at_random_and_by_a_learned_table(tmp_path):
    model, runs = tcp.model("client", server_closes=0.3), tmp_path / "runs"
    assert main(["train", "tcp", "--set", "server_closes=0.3", "--agents", "2", "--seed", "0", "-o", str(runs)]) == 0
    export(tmp_path, "tcp", "--table", "latest", "--agent", 1, "-o", runs)
    with np.load(next(runs.rglob("*.npz"))) as archive:
        policy = tabular.greedy_policy(model, archive["q"][1]).argmax(axis=1)
    assert played_in_c(tmp_path) == played_in_python(model, policy)
    page = next(text for language, _, text in blocks(ROOT / "docs" / "export.md") if language == "c")
    (tmp_path / "page.c").write_text(page.replace("tcp", "model").replace("TCP", "MODEL"))
    linking = "-shared", "-fPIC", "-Wl,--no-undefined", "-L.", "-lmodel"
    subprocess.run(["cc", *STRICT, "page.c", *linking], cwd=tmp_path, check=True)
    (tmp_path / "model_table.h").unlink()
    assert played_in_c(tmp_path) == played_in_python(model)


def test_a_golog_domain(tmp_path):
    export(tmp_path, "blocksworld")
    assert played_in_c(tmp_path) == played_in_python(golog.domains.blocksworld())


def test_a_game(tmp_path):
    export(tmp_path, "connect-four")
    assert played_in_c(tmp_path) == played_in_python(games.connect_four())


@pytest.mark.long
@pytest.mark.parametrize("name", ["pacman", "cartpole", "fastenv.toytext:model"])
def test_other_kinds_of_model(name, tmp_path):
    export(tmp_path, name)
    made = catalog.maker(name)[0]()
    assert played_in_c(tmp_path) == played_in_python(made.model() if isinstance(made, tcp.Machine) else made)


@pytest.mark.long
def test_a_golog_domain_finds_the_rows_of_its_table(tmp_path):
    assert main(["solve", "blocksworld", "--save", str(tmp_path / "q.csv")]) == 0
    export(tmp_path, "blocksworld", "--table", tmp_path / "q.csv")
    model = golog.domains.blocksworld()
    policy = tabular.greedy_policy(model, tabular.solve(model).q.astype(np.float32)).argmax(axis=1)
    assert played_in_c(tmp_path) == played_in_python(model, policy)
