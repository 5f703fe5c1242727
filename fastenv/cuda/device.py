"""Whether there is a GPU to run on, and which."""

from typing import Any

from fastenv import extras

DEVICES = ("cpu", "cuda")
_OLDEST_CAPABILITY, _OLDEST_DRIVER = (7, 5), (13, 0)


class NoDeviceError(OSError):
    """A GPU was asked for, and none can be used."""


def uses_gpu(device: Any) -> bool:
    """Check a `device` argument. Raises if it names a GPU and there is none."""
    if str(device) not in DEVICES:
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}; CUDA_VISIBLE_DEVICES chooses among GPUs")
    if str(device) == "cuda":
        describe_device()
    return str(device) == "cuda"


def describe_device() -> str:
    """The GPU that `device="cuda"` runs on. Raises NoDeviceError, or ModuleNotFoundError without the extra."""
    extras.require("numba_cuda", "cuda", "the device cuda")
    from numba import cuda

    if cuda.config.ENABLE_CUDASIM:
        return "Numba's CUDA simulator, which runs on the CPU, since NUMBA_ENABLE_CUDASIM is set"
    from numba.cuda.cudadrv.driver import driver
    from numba.cuda.cudadrv.error import CudaDriverError

    if not cuda.is_available():
        problem = (cuda.cuda_error() or "NVIDIA's compiler library, NVVM, was not found").strip().splitlines()[0]
        raise _unusable(problem, "check that `nvidia-smi` lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it")
    if (version := driver.get_version()) < _OLDEST_DRIVER:
        raise _unusable(f"the driver is for CUDA {_dotted(version)}", "install NVIDIA's driver 580 or later")
    try:
        context = cuda.current_context()
        total = context.get_memory_info().total
    except (CudaDriverError, RuntimeError) as error:
        raise _unusable(str(error), "free the GPU, and start worker processes with spawn, not fork") from error
    name, capability = context.device.name, context.device.compute_capability
    if capability < _OLDEST_CAPABILITY:
        advice = f"use a GPU of capability {_dotted(_OLDEST_CAPABILITY)} or later"
        raise _unusable(f"{name} has compute capability {_dotted(capability)}", advice)
    return f"{name}, {total / 1e9:.0f} GB, compute capability {_dotted(capability)}, CUDA {_dotted(version)}"


def _unusable(problem: str, advice: str) -> NoDeviceError:
    return NoDeviceError(f"the device cuda cannot be used ({problem.rstrip('.')}): {advice}, or use the device cpu")


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
