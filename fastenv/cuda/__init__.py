"""Compiling kernels with numba-cuda, and launching them with a thread for each environment, agent or tree.

Importing this package does not import numba-cuda. The modules that do are loaded once `uses_gpu` has said yes.
"""

from fastenv.cuda.device import DEVICES, NoDeviceError, describe_device, uses_gpu

__all__ = ["DEVICES", "NoDeviceError", "describe_device", "uses_gpu"]
