"""Finding a kernel by a short key. By its arguments' types, that takes as long as a small job."""

import weakref
from collections.abc import Hashable
from typing import Any

from fastenv.backend import models
from fastenv.backend.kernel import Kernel
from fastenv.backend.kernel import specialise as by_types
from fastenv.model import Model

_specialised: dict[Hashable, Kernel] = {}
_bound: "weakref.WeakKeyDictionary[Model, dict[Hashable, Kernel]]" = weakref.WeakKeyDictionary()


def specialise(kernel: Kernel, variant: Hashable, *arguments: Any) -> Kernel:
    """As `backend.specialise`. The variant must differ wherever the arguments' types do."""
    if (kernel, variant) not in _specialised:
        _specialised[kernel, variant] = by_types(kernel, *arguments)
    return _specialised[kernel, variant]


def call(kernel: Kernel, variant: Hashable, *arguments: Any) -> Any:
    return specialise(kernel, variant, *arguments)(*arguments)


def bind(kernel: Kernel, model: Model, variant: Hashable, *arguments: Any) -> Kernel:
    """As `backend.bind`."""
    known = _bound.setdefault(model, {})
    if (kernel, variant) not in known:
        known[kernel, variant] = models.bind(kernel, model, *arguments)
    return known[kernel, variant]
