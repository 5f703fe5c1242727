"""PyTorch, CuPy and JAX in their GPU builds. Only `make test-gpu` runs this."""

import cupy
import jax
import numpy as np
import pytest
import torch

import fastenv
from tests.cuda.cases import assert_same
from tests.cuda.models import MODELS

jax.config.update("jax_enable_x64", True)  # or JAX narrows the observations

COUNT = 2**16
ACTIONS = np.random.default_rng(0).integers(5, size=(20, COUNT), dtype=np.int32)


def _pair(library, **options):
    envs = fastenv.VectorEnv(MODELS["tcp"](), COUNT, device="cuda", arrays=library, **options)
    twin = fastenv.VectorEnv(MODELS["tcp"](), COUNT)
    envs.reset(seed=0), twin.reset(seed=0)
    return envs, twin


@pytest.mark.parametrize(
    ("library", "kind", "to_gpu", "to_host"),
    [
        ("torch", torch.Tensor, lambda values: torch.tensor(values, device="cuda"), lambda array: array.cpu().numpy()),
        ("cupy", cupy.ndarray, cupy.asarray, cupy.asnumpy),
        ("jax", jax.Array, jax.device_put, np.asarray),
    ],
)
def test_arrays_go_in_and_come_out(library, kind, to_gpu, to_host):
    envs, twin = _pair(library)
    kept = [envs.step(to_gpu(actions))[:4] for actions in ACTIONS]
    for results, actions in zip(kept, ACTIONS, strict=True):
        assert all(isinstance(array, kind) and array.__dlpack_device__()[0] == 2 for array in results)
        assert_same(list(map(to_host, results)), twin.step(actions)[:4])
    with pytest.raises(ValueError, match=r"actions\[0\] is"):
        envs.step(to_gpu(ACTIONS[0] + 5))


@pytest.mark.parametrize("copy", [True, False])
def test_a_busy_stream_of_the_callers_neither_writes_actions_late_nor_reads_results_late(copy):
    (envs, twin), source = _pair("torch", copy=copy), torch.tensor(ACTIONS, device="cuda")
    actions, seen = torch.zeros_like(source[0]), []
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for row in source:
            torch.cuda._sleep(10**7)
            observations = envs.step(actions.copy_(row))[0]
            torch.cuda._sleep(10**7)
            seen.append(observations.clone())
            del observations
    torch.cuda.synchronize()
    assert_same([array.cpu().numpy() for array in seen], [twin.step(row)[0] for row in ACTIONS])
