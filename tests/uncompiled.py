"""Running kernels as plain Python lets a test try many shapes, each of which would take seconds to compile."""

from unittest import mock

import numba


def uncompiled():
    return mock.patch.object(numba.config, "DISABLE_JIT", True)
