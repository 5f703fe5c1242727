"""On a real cluster of two nodes. Each driver is a process of its own, since Ray reads its settings on import."""

import contextlib
import ipaddress
import signal
import time

import psutil
import pytest

import fastenv
from fastenv import runs
from fastenv.cli import main
from tests import processes
from tests.sweeps.cluster import two_nodes

REQUEST = {"algorithms": ["sarsa"], "alpha": [0.1, 0.2], "episodes": 2000, "seeds": 3000, "draw": False}


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as nodes:
        yield nodes


def driver(cluster, script, **environment):
    filters = "import warnings; warnings.resetwarnings()\n"  # Ray's own are not this project's to mend
    opening = f"{filters}import fastenv, numpy as np, pytest\nADDRESS = {cluster.address!r}\nif True:"
    return processes.start(opening + script, **cluster.environment | environment)


def sweeping(cluster, folder, address="ADDRESS"):
    script = f"\n fastenv.sweep('tcp', ray={address}, folder={str(folder)!r}, shard_size=32, **{REQUEST})"
    interruptible = "\n import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    return driver(cluster, interruptible + script, RAY_ADDRESS=cluster.address)


def wait_for(process, condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert process.poll() is None, process.stderr.read().decode()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def busy_worker(raylet):
    """Ray names a worker's process for the task in hand."""
    for process in raylet.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if "_carry_out" in "".join(process.cmdline()):
                return process
    return None


def saved(folder):
    return len(list(folder.rglob("*.npz")))


def assert_same_as_on_one_machine(folder):
    alone = fastenv.sweep("tcp", folder=folder / "alone", **REQUEST)
    assert (folder / "sweeps" / alone.folder.name / "runs.csv").read_bytes() == alone.files[0].read_bytes()


def test_models_of_every_source_give_identical_sweeps_and_rollouts(cluster, tmp_path):
    (tmp_path / "mine.py").write_text((processes.ROOT / "tests/runs/own_models.py").read_text())
    script = f"""
        import sys, ray
        from fastenv import sweeps
        ray.init(ADDRESS)
        sys.path.append({str(tmp_path)!r})  # after Ray has told the workers of the path, so they cannot import it
        for model in ("mine:corridor", "blocksworld"):
            request = dict(algorithms="sarsa", alpha=[0.1, 0.2], seeds=6, episodes=20, folder=None)
            here = fastenv.sweep(model, **request)
            np.testing.assert_equal(fastenv.sweep(model, ray="auto", shard_size=4, **request).table(), here.table())

        model = sys.modules["mine"].awkward(reward=0.1).model()  # whose returns do not add up exactly as floats
        for policy, per_episode in ((None, True), (fastenv.tabular.solve(model).policy, False)):
            request = dict(episodes=100_003, seed=5, per_episode=per_episode, max_episode_steps=30)
            here = fastenv.rollout(model, policy, **request)
            np.testing.assert_equal(vars(sweeps.rollout(model, policy, ray=ADDRESS, **request)), vars(here))

        with pytest.raises(ValueError, match="already connected"):
            sweeps.rollout(model, ray="127.0.0.1:1")
        sweeps.workers.VERSION = "0.0.0"
        with pytest.raises(ValueError, match="and this one 0.0.0: install the same"):
            sweeps.rollout(model, ray="auto")
        assert ray.is_initialized()
    """
    processes.finish(driver(cluster, script))


def test_eval_prints_the_same_with_ray(cluster, tmp_path, capsys):
    runs.train(runs.plan("tcp", ["sarsa"], agents=8, episodes=20, seed=0), tmp_path, log=False)
    command = ["eval", "latest", "--episodes", "50000", "--output", str(tmp_path)]
    there = processes.finish(driver(cluster, f"\n from fastenv.cli import main; main({command} + ['--ray', ADDRESS])"))
    assert main(command) == 0
    assert there == capsys.readouterr().out.strip()
    assert main([*command, "--ray", "nowhere"]) == 2


def test_a_wrong_token_is_a_connection_error(cluster):
    script = """
        with pytest.raises(ConnectionError, match="cannot join the Ray cluster"):
            fastenv.sweep("tcp", ray=ADDRESS, folder=None)
    """
    processes.finish(driver(cluster, script, RAY_AUTH_TOKEN="0" * 64))


def test_ctrl_c_keeps_the_shards_and_one_machine_goes_on_from_them(cluster, tmp_path):
    with sweeping(cluster, tmp_path, "'auto'") as process:
        try:
            wait_for(process, lambda: saved(tmp_path))
            process.send_signal(signal.SIGINT)
            assert b"runs saved in" in process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert 0 < fastenv.sweep("tcp", folder=tmp_path, **REQUEST).resumed < 6000
    assert_same_as_on_one_machine(tmp_path)


def test_a_sweep_stays_on_loopback_and_outlives_a_worker_and_then_a_node(cluster, tmp_path):
    """Last, since it leaves the cluster with one node."""
    head, other = cluster.raylets
    with sweeping(cluster, tmp_path) as process:
        try:
            # A suspended worker keeps its shard, and leaves the rest to the other node.
            first = wait_for(process, lambda: busy_worker(head) or busy_worker(other))
            first.suspend()
            rest = other if first.parent() == head else head
            second = wait_for(process, lambda: saved(tmp_path) and busy_worker(rest))
            second.suspend()
            everyone = psutil.Process(process.pid), cluster.keeper, *cluster.keeper.children(), first, second
            links = [link for each in everyone for link in each.net_connections()]
            (second if rest == head else first).kill()
            for each in (*other.children(recursive=True), other):
                each.kill()
            assert not any(tmp_path.rglob("runs.csv"))
            processes.finish(process)
        finally:
            process.kill()
    assert_same_as_on_one_machine(tmp_path)
    hosts = {end.ip.removeprefix("::ffff:") for link in links for end in (link.laddr, link.raddr) if end}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
