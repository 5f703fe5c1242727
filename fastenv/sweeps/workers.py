"""Carrying out one function for many shards on a Ray cluster."""

import functools
import importlib.metadata
import inspect
import itertools
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterable
from types import ModuleType
from typing import Any, TypeVar

from fastenv.model import Model
from fastenv.model.pickling import pickled

Piece = TypeVar("Piece")
Result = TypeVar("Result")

VERSION = importlib.metadata.version("fastenv-rl")
RETRIES = 5  # of a shard whose worker or node dies
_WAITING_PER_CORE = 4
_POLL_SECONDS = 0.2


def cores(ray: Any) -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def distribute(
    ray: Any, work: Callable[[Piece], Result], pieces: Iterable[Piece], model: Model, policy: Any = None
) -> Generator[tuple[Piece, Result], None, None]:
    """Each piece with its result, as they finish. `work` travels once to each node, with the user's code."""
    if not cores(ray):
        warnings.warn("the Ray cluster has no CPUs yet: waiting for a node that has some", stacklevel=2)
    parcel = ray.put(_packed(work, _users_modules(model, policy)))
    task = ray.remote(num_cpus=1, max_retries=RETRIES)(_carry_out)
    waiting = iter(pieces)
    running: dict[Any, Piece] = {}
    try:
        while True:
            room = max(0, _WAITING_PER_CORE * max(1, cores(ray)) - len(running))  # nodes come and go
            for piece in itertools.islice(waiting, room):
                running[task.remote(VERSION, parcel, piece)] = piece
            if not running:
                return
            # A wait costs as much as there are tasks, so on a large cluster it gathers many.
            enough = -(-len(running) // _WAITING_PER_CORE)
            for reference in ray.wait(list(running), num_returns=enough, timeout=_POLL_SECONDS)[0]:
                yield running.pop(reference), _result(ray, reference)
    finally:
        for reference in running:
            ray.cancel(reference)


def _users_modules(model: Model, policy: Any) -> list[ModuleType]:
    """The modules in which a user wrote the model's functions, which other machines may not have."""
    parts = [part for part in (model, model.outcomes, model.finite) if part is not None]
    members = [policy, *(member for part in parts for member in vars(part).values())]
    names = {each.__module__ for each in members if inspect.isfunction(getattr(each, "py_func", each))}
    return [sys.modules[name] for name in names if name in sys.modules and name.partition(".")[0] != "fastenv"]


def _packed(work: Any, sources: list[ModuleType]) -> bytes:
    try:
        return pickled(work, sources)
    except (pickle.PicklingError, TypeError) as error:
        raise TypeError(f"the model cannot be sent to other machines: {error}") from error


def _carry_out(version: str, parcel: bytes, piece: Any) -> Any:
    if version != VERSION:
        raise ValueError(f"a node has fastenv {VERSION}, and this one {version}: install the same on all")
    return _unpacked(parcel)(piece)


@functools.lru_cache(maxsize=1)
def _unpacked(parcel: bytes) -> Any:
    """Kept, so that a worker tabulates the model once."""
    return pickle.loads(parcel)


def _result(ray: Any, reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ValueError | TypeError | MemoryError):
            raise error.cause from error
        last_line = str(error.cause).strip().rpartition("\n")[2]
        raise ChildProcessError(
            f"a Ray worker failed ({last_line}): every node needs fastenv, and whatever the model's module imports"
        ) from error
    except ray.exceptions.RayError as error:
        raise ChildProcessError(f"Ray gave up on a shard: {error}") from error
