"""Every kernel compiles to PTX, and on to a cubin. Each public call is stopped at its first launch."""

import ctypes
import dataclasses
import re
import types

import numba.cuda.dispatcher
import numpy as np
import pytest
from cuda.core import Linker, LinkerOptions, ObjectCode

import fastenv
from fastenv import cuda, mcts, tabular
from fastenv.cuda import compiler, launch, memory
from fastenv.rollouts.chain_player import ChainPlayer
from fastenv.rollouts.on_gpu import GpuPlayer
from fastenv.vector import on_gpu as vector
from tests.cuda.models import MODELS, each_model

CAPABILITY = 9, 0
TCP = MODELS["tcp"]()


class Launched(Exception):
    pass


@pytest.fixture
def compiled(monkeypatch):
    """Gives a function from a call to the PTX of its kernels. Arrays on the GPU have shapes, and no memory."""
    found, gpu = [], types.SimpleNamespace(id=0, compute_capability=CAPABILITY)

    def specialise(arguments):
        found.append(ptx := compiler.to_ptx("kernel", arguments, CAPABILITY))
        assert compiler.to_cubin(ptx, CAPABILITY).startswith(b"\x7fELF")
        declared = re.findall(r"\.param \.[a-z](\d+) [^,]*?kernel_param_\d+", ptx)
        assert [8 * _size(each) for each in launch._parameters(arguments, [])] == list(map(int, declared))

    def stop(*_, **__):
        raise Launched

    def ptx_of(call, *arguments, **options):
        found.clear()
        try:
            call(*arguments, **options, device="cuda")
        except Launched:
            assert found
        return list(found)

    for owner, name, value in [
        (cuda.device, "describe_device", str),
        (vector, "describe_device", str),
        (numba.cuda, "gpus", types.SimpleNamespace(current=gpu)),
        (numba.cuda, "synchronize", str),
        (numba.cuda.dispatcher, "get_current_device", lambda: gpu),
        (memory, "empty", lambda shape, dtype: memory.Array(tuple(np.atleast_1d(shape)), np.dtype(dtype), 0, None)),
        (memory, "free_bytes", lambda: 10**9),
        (memory.Array, "clear", str),
        (memory.Array, "write", lambda *_: None),
        (compiler, "specialise", specialise),
        (launch.Kernel, "launch", stop),
    ]:
        monkeypatch.setattr(owner, name, value)
    return ptx_of


def _size(parameter):
    """As cuda.core passes it."""
    if isinstance(parameter, np.generic):
        return parameter.nbytes
    return 8 if isinstance(parameter, int | float) else ctypes.sizeof(parameter)


def _fusable(ptx):
    """The assembler may fuse a multiplication with an addition unless they name their rounding."""
    return re.findall(r"\s(?:(?:fma|mad)\S*|mul|add|sub)\.f(?:32|64)", ptx)


def _assert_on_the_chip(ptx):
    options = LinkerOptions(arch="sm_90", verbose=True, no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    linker.link("cubin")
    registers, stack = map(int, re.search(r"used (\d+) registers.*?(\d+) stack", linker.get_info_log()).groups())
    assert (stack, registers <= 96, "ld.shared" in ptx, _fusable(ptx)) == (0, True, True, [])


@each_model
def test_the_kernels_of_a_model(compiled, name):
    model = MODELS[name]()
    kernels = [
        *compiled(fastenv.rollout, model),
        *compiled(mcts.search, model, fastenv.batch.reset(model, 1)),
        *compiled(fastenv.VectorEnv, model, autoreset_mode="SameStep" if name == "tcp-full" else "NextStep"),
    ]
    assert len(kernels) == 5
    assert any(map(_fusable, kernels)) == (name == "cartpole")  # NVIDIA's sine and cosine fuse within themselves


@pytest.mark.parametrize("algorithm", tabular.ALGORITHMS)
def test_a_learner_keeps_to_registers_and_shared_memory_and_fuses_nothing(compiled, algorithm):
    (ptx,) = compiled(tabular.train, TCP, algorithm, epsilon_decay=0.9, record_every=2)
    _assert_on_the_chip(ptx)
    assert "cvta.shared" in ptx  # the Q table
    assert "mul.rn.f32" in ptx


def test_the_other_kernels(compiled):
    _assert_on_the_chip(*compiled(fastenv.rollout, TCP))
    assert len(compiled(fastenv.rollout, TCP, lambda observation, mask, chance: int(np.sqrt(observation[0])))) == 1
    assert len(compiled(tabular.train, fastenv.tcp.model("full"), "q_lambda")) == 1
    target = memory.empty(1, np.int32)
    source = dataclasses.replace(memory.empty(1, np.int64), writeable=False, step=2)
    assert len(compiled(lambda device: launch.Kernel(vector._take, launch.Report(), source, target, 0))) == 1


def test_the_kernel_that_records_a_finite_models_steps(compiled):
    def record(device):
        paths = fastenv.rollouts.run._room_for(TCP, lengths := np.ones(1, np.int32))
        share = fastenv.rollouts.run._share(slice(0, 1), 0, 0, 9, np.ones(1, np.float32), lengths, paths)
        next(GpuPlayer(ChainPlayer(TCP, None, 9), True).play(share))

    assert len(compiled(record)) == 1


def test_a_model_that_does_not_compile_is_refused(compiled):
    allocating = dataclasses.replace(MODELS["cartpole"](), terminal=lambda params, state: np.ones(3).sum() > 0)
    with pytest.raises(ValueError, match=r"cartpole cannot be compiled for the GPU\. Numba has no ones"):
        compiled(fastenv.rollout, allocating)
