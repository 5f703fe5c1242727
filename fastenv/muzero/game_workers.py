"""Worker processes that each play a GameBatch.

A worker is a new interpreter that gets its games by value. Unlike those of `multiprocessing`, it neither runs the
user's script again nor inherits PyTorch's threads. Gymnasium's AsyncVectorEnv takes a process for each environment,
and cannot say what one was doing when it died.
"""

import contextlib
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from gymnasium.error import ClosedEnvironmentError

from fastenv.muzero import game_calls
from fastenv.muzero.game import GameError
from fastenv.muzero.game_batch import GameBatch
from fastenv.muzero.game_board import Layout

_START = "import sys; sys.path[:] = sys.argv[3:]; from fastenv.muzero.game_workers import serve; serve()"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_POLL_SECONDS = 0.2
_CLOSING_SECONDS = 2.0


class Workers:
    """`makers` are pickled `Maker`s, and `labels` name the game's METHODS."""

    def __init__(self, makers: Sequence[bytes], shares: Sequence[range], layout: Layout, labels: Sequence[str]) -> None:
        self._shares, self._labels = shares, labels
        self.is_abandoned = False  # another thread sets it to end a wait
        self._pipes: list[Connection] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        self.kill: Callable[[], Any] = weakref.finalize(self, _kill, self._processes, self._pipes, os.getpid())
        try:
            with tempfile.TemporaryFile() as file:
                file.write(bytes(layout.size))  # on a full disk, a write into a sparse file's map would be a SIGBUS
                file.flush()
                self.board = layout.board(mmap.mmap(file.fileno(), 0))
                for _ in shares:
                    self._start(file.fileno())
            self._exchange([(maker, rows, layout) for maker, rows in zip(makers, shares, strict=True)])
        except BaseException:
            self.kill()
            raise

    def each(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every worker's batch."""
        return self._exchange([(method, arguments)] * len(self._pipes))

    def close(self) -> None:
        """Let the games close, but do not wait long for them."""
        deadline = time.monotonic() + _CLOSING_SECONDS
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                pipe.send(("close", ()))
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                pipe.poll(max(0, deadline - time.monotonic()))
        self.kill()

    def _start(self, memory: int) -> None:
        ours, theirs = Pipe()
        self._pipes.append(ours)
        with theirs:
            files = theirs.fileno(), memory
            command = [sys.executable, "-u", "-c", _START, *map(str, files), *map(str, sys.path)]
            # In a session of its own, Ctrl-C does not reach it, and all that it starts can be ended with it.
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=files, env=_ONE_THREAD | os.environ, start_new_session=True
            )
            self._processes.append(process)

    def _exchange(self, messages: list[Any]) -> list[Any]:
        for pipe, message in zip(self._pipes, messages, strict=True):
            with contextlib.suppress(ConnectionError):  # its death is reported below
                pipe.send(message)
        waiting = {pipe: number for number, pipe in enumerate(self._pipes)}
        answers = [None] * len(waiting)
        while waiting:
            ready: list[Any] = wait(list(waiting), _POLL_SECONDS)
            for pipe in ready:
                number = waiting.pop(pipe)
                answers[number] = self._answer(number)
            # A child of the game may be holding a dead worker's pipe open.
            for number in () if ready else waiting.values():
                if self._processes[number].poll() is not None:
                    raise self._death(number)
                if self.is_abandoned:
                    raise ClosedEnvironmentError(f"the games were closed during {self._last_call(number)}")
        return answers

    def _answer(self, number: int) -> Any:
        try:
            answer, trace = self._pipes[number].recv()
        except (EOFError, ConnectionError):
            raise self._death(number) from None
        if trace is None:
            return answer
        error = GameError(answer)
        error.add_note(f"In the worker process:\n{trace}")
        raise error

    def _death(self, number: int) -> GameError:
        process = self._processes[number]
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_CLOSING_SECONDS)
        code = process.returncode or 0
        cause = f"{signal.strsignal(-code)}, signal {-code}" if code < 0 else f"exit status {process.returncode}"
        return GameError(f"a worker process died ({cause}), and its last call was {self._last_call(number)}")

    def _last_call(self, number: int) -> str:
        return self._labels[self.board.running[self._shares[number].start]]


def _kill(processes: list["subprocess.Popen[bytes]"], pipes: list[Connection], owner: int) -> None:
    for process in processes:
        if os.getpid() != owner:
            process.poll()  # in a fork, this finds that it is no child, and forgets it
            continue
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    for pipe in pipes:
        pipe.close()


def serve() -> None:
    """The whole life of a worker."""
    threading.Thread(target=_follow, args=(os.getppid(),), daemon=True).start()
    pipe, memory = Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 0)
    del sys.argv[1:]
    with contextlib.suppress(EOFError, ConnectionError):
        maker, rows, layout = pipe.recv()
        board = layout.board(memory)
        game_calls.latest = board.running[rows.start :].data
        try:
            batch = GameBatch(pickle.loads(maker), rows, board)
            pipe.send((None, None))
            while True:
                method, arguments = pipe.recv()
                pipe.send((getattr(batch, method)(*arguments), None))
        except Exception as error:
            message = str(error) if isinstance(error, GameError) else f"a worker process raised {error!r}"
            pipe.send((message, traceback.format_exc()))


def _follow(parent: int) -> None:
    """End with the parent, even from inside a game that never returns."""
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os.killpg(0, signal.SIGKILL)
