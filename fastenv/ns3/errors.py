"""What can go wrong with a scenario."""

import os
import signal


class BuildError(ValueError):
    """The compiler refused a scenario. The message ends with its words."""

    multiline = True


class SimulationError(ChildProcessError):
    """A simulation failed. Its environment needs a reset, and the others are as they were.

    `returncode` is its exit status, minus the signal that killed it, or None. `stderr` is the end of that stream.
    """

    multiline = True

    def __init__(self, message: str, env_id: int = 0, returncode: int | None = None, stderr: str = "") -> None:
        super().__init__(message)
        self.env_id, self.returncode, self.stderr = env_id, returncode, stderr


class SimulationTimeout(SimulationError, TimeoutError):
    """A simulation gave no observation in time, and was killed."""


def ending(returncode: int) -> str:
    if returncode >= 0:
        return f"exited with status {returncode}"
    name = next((known.name for known in signal.Signals if known == -returncode), f"signal {-returncode}")
    return f"was killed by {name} (exit status {returncode})"


def death(name: str, env_id: int, wait_status: int | None, stderr: str, early: bool, unseen: str) -> SimulationError:
    """`unseen` says what is known of a process that has no status."""
    returncode = None if wait_status is None else os.waitstatus_to_exitcode(wait_status)
    message = f"{name} {unseen if returncode is None else ending(returncode)}"
    if early:
        message += " before its first observation"
    if returncode == 0:
        message += ": it must call Notify(), or NotifySimulationEnd() after streaming"
    elif not early:
        message += ": reset it to go on"
    if stderr.strip():
        message += f". Its standard error ends:\n{stderr.rstrip()}"
    return SimulationError(message, env_id, returncode, stderr)
