"""Under the simulator the results are in the host's memory, so PyTorch's CPU build can take them."""

import pytest
import torch

import fastenv
from tests.cuda.cases import assert_same
from tests.cuda.models import MODELS


def test_results_become_tensors_and_tensors_are_actions():
    envs, twin = (
        fastenv.VectorEnv(MODELS["tcp"](), 3, device="cuda", arrays="torch"),
        fastenv.VectorEnv(MODELS["tcp"](), 3),
    )
    envs.reset(seed=0), twin.reset(seed=0)
    *arrays, info = envs.step(torch.tensor([1, 1, 0]))
    assert all(isinstance(array, torch.Tensor) for array in (*arrays, *info.values()))
    assert_same([array.numpy() for array in arrays], twin.step([1, 1, 0])[:4])
    with pytest.raises(ValueError, match="arrays must be one of torch, cupy, jax or None, not 'numpy'"):
        fastenv.VectorEnv(MODELS["tcp"](), device="cuda", arrays="numpy")
