"""Training beside whatever else a process does with PyTorch: other devices, defaults, threads and forks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fastenv.muzero import Agent, metrics_plot, train
from tests import processes
from tests.muzero.own_games import Walk
from tests.muzero.test_training import QUICK, Sight, Sticks, weights

ATEN = torch.ops.aten


class OneDevice(TorchDispatchMode):
    """CUDA's rule, which the meta device does not always apply: only a copy or a scalar may cross devices."""

    def __init__(self):
        super().__init__()
        self.on_meta = set()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        tensors = [each for each in tree_leaves((arguments, keywords)) if isinstance(each, torch.Tensor)]
        devices = {each.device.type for each in tensors if each.ndim or each.is_meta}
        assert len(devices) < 2 or operation is ATEN.copy_.default, operation
        if "meta" in devices:
            self.on_meta.add(operation.overloadpacket)
        return operation(*arguments, **keywords or {})


class Readable(TorchFunctionMode):
    """Meta tensors hold nothing, so ones come back from them. `numpy()` still fails, as it does on a GPU."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function in (torch.Tensor.cpu, torch.Tensor.tolist, torch.Tensor.__bool__) and arguments[0].is_meta:
            arguments = (torch.ones(arguments[0].shape, dtype=arguments[0].dtype),)
        return function(*arguments, **keywords or {})


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
@pytest.mark.parametrize("game", [Sticks(), Walk(), Sight((32, 32), np.uint8)], ids=["categories", "vector", "image"])
def test_no_tensor_is_left_on_the_cpu(game, tmp_path, monkeypatch):
    monkeypatch.setattr(metrics_plot, "plot_metrics", lambda folder: None)
    options = {"folder": tmp_path, "device": "meta", "workers": 0}
    small = {"batch_size": 4, "reuse": 2, "num_envs": 2, "reanalyse": 0, "simulations": 1, "unroll": 2, "width": 4}
    with Readable(), OneDevice() as watched:
        train(game, steps=2, seed=0, **options, **small)
        agent = train(game, steps=4, resume=True, **options)
        assert agent.predictor.device.type == "meta" and agent.act([game.reset()]).shape == (1,)
    assert agent.metrics[-1].updates == 2 and {ATEN._fused_adamw_, ATEN.baddbmm, ATEN.searchsorted} <= watched.on_meta
    assert Agent.load(tmp_path, device="cpu").predictor.device.type == "cpu"


def test_pytorchs_default_device_and_dtype_change_nothing(tmp_path):
    wanted = train(Sticks, device="cpu", **QUICK)
    with torch.device("meta"):
        train(Sticks, device="cpu", **QUICK).save(tmp_path)
        assert torch.equal(weights(Agent.load(tmp_path, device="cpu")), weights(wanted))
    torch.set_default_dtype(torch.float64)
    try:
        assert weights(train(Sticks, device="cpu", **QUICK)).dtype == torch.float32
        assert (Agent.load(tmp_path, device="cpu").search([5]).q == wanted.search([5]).q).all()
    finally:
        torch.set_default_dtype(torch.float32)


def test_threads_train_and_act_as_if_alone():
    wanted, seen = train(Walk, device="cpu", **QUICK), np.random.default_rng(0).normal(size=(16, 9, 2))
    with ThreadPoolExecutor(4) as pool:
        agents = list(pool.map(lambda _: train(Walk, device="cpu", **QUICK), range(4)))
        found = list(pool.map(wanted.search, seen))
    assert all(torch.equal(weights(each), weights(wanted)) for each in agents)
    assert all((each.q == wanted.search(rows).q).all() for each, rows in zip(found, seen, strict=True))


def test_an_agent_acts_in_a_fork_after_pytorch_has_used_threads(tmp_path):
    script = f"""
        import os, signal, sys, warnings
        import numpy as np, torch
        from fastenv.muzero import Agent, train
        from tests.muzero.own_games import Walk

        options = dict(threads=2, device="cpu")
        agent = train(Walk, steps=8, width=512, simulations=2, **options)
        agent.save({str(tmp_path)!r})
        seen = np.zeros((300, 2))
        wanted = agent.act(seen)
        warnings.simplefilter("ignore", DeprecationWarning)
        if not os.fork():
            signal.alarm(60)
            loaded = Agent.load({str(tmp_path)!r}, **options)
            os._exit(int((agent.act(seen) != wanted).any() or (loaded.act(seen) != wanted).any()))
        print(os.wait()[1], "torch._dynamo" in sys.modules)
    """
    assert processes.output_of(script) == "0 False"
