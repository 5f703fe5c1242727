"""Comparing with the CPU, at a size that suits the device."""

import dataclasses
import functools

import numpy as np

from fastenv import cuda

DEVICE = cuda.describe_device()
SIMULATED = "simulator" in DEVICE


def size(simulator, gpu):
    return simulator if SIMULATED else gpu


@functools.cache
def on_the_cpu(model):
    """Under the simulator, most models are compared with their plain Python, which saves compiling them."""
    compiled = not SIMULATED or model.name in ("tcp", "connect-four")
    return model if compiled else model.plain()


def assert_same(on_gpu, on_cpu, tolerance=0):
    """Results of any of the runners. Floats are equal too, unless there is a tolerance."""
    if dataclasses.is_dataclass(on_cpu):
        unequal = ("seconds", "model", "source", "settings", "trees")
        on_gpu, on_cpu = (
            {field.name: getattr(each, field.name) for field in dataclasses.fields(each) if field.name not in unequal}
            for each in (on_gpu, on_cpu)
        )
    if isinstance(on_cpu, dict):
        on_gpu, on_cpu = [on_gpu[key] for key in on_cpu], list(on_cpu.values())
    if isinstance(on_cpu, list | tuple):
        for pair in zip(on_gpu, on_cpu, strict=True):
            assert_same(*pair, tolerance)
    elif tolerance and np.asarray(on_cpu).dtype.kind == "f":
        np.testing.assert_allclose(np.asarray(on_gpu), on_cpu, tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(np.asarray(on_gpu), on_cpu, strict=True)


def agree(call, model, *arguments, **options):
    on_gpu = call(model, *arguments, **options, device="cuda")
    assert_same(on_gpu, call(on_the_cpu(model), *arguments, **options))
    return on_gpu


def tolerance_of(name):
    """A GPU's sine and cosine may differ from the C library's in the last place."""
    return 1e-6 if name == "cartpole" else 0
