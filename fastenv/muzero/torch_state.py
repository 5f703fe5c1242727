"""What PyTorch keeps for the whole process, borrowed for a while: its threads, defaults and random numbers."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

import torch

_FIRST_PROCESS = os.getpid()
_GENERATORS = threading.RLock()


def device_of(device: Any) -> torch.device:
    """With its index. By default a GPU, if there is one."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, TypeError) as error:
        problem = str(error).splitlines()[0]
        raise ValueError(f"PyTorch cannot use the device {device!r}: {problem}") from None


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Only one after a fork, where OpenMP would wait for ever on the parent's."""
    before, count = torch.get_num_threads(), count if os.getpid() == _FIRST_PROCESS else 1
    if count == before:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def building(seed: int) -> Iterator[None]:
    """For first weights, which then depend on the seed alone: not on the device, nor on what other threads build."""
    with _GENERATORS, seeded(seed, torch.device("cpu")), torch.device("cpu"), threads(1):
        yield


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For dropout and the like. The caller's own random numbers go on afterwards as they would have."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with _GENERATORS:
        states = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(seed)
    try:
        yield
    finally:
        with _GENERATORS:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
