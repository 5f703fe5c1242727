"""Two ways to get a process for an episode: from a spare one that forks, or from the user's own hand."""

import contextlib
import os
import re
import secrets
import select
import shlex
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from fastenv.ns3 import errors, native

_GREETING_SECONDS = 20


def _has_news(connection: socket.socket, seconds: float) -> bool:
    watcher = select.poll()
    watcher.register(connection, select.POLLIN)
    return bool(watcher.poll(1000 * seconds))


class Launcher:
    """`presume_dead` is called when processes have gone with nobody to report it, and `unseen` then says how."""

    unseen = ""

    def __init__(self, presume_dead: Callable[[], None]) -> None:
        self._presume_dead = presume_dead
        self._connection: socket.socket | None = None

    def prepare(self) -> None:
        """Be ready to start an episode."""
        raise NotImplementedError

    def request(self, message: bytes, file: int) -> None:
        # A peer that has just died is found by the next check.
        with contextlib.suppress(ConnectionError):
            if self._connection:
                socket.send_fds(self._connection, [message], [file], socket.MSG_NOSIGNAL)

    def check(self) -> None:
        """The peer says nothing after its greeting, so any news is its end."""
        if self._connection and _has_news(self._connection, 0):
            self._hang_up()
            self._presume_dead()

    def close(self, grace: float) -> None:
        self._hang_up()

    def disown(self) -> None:
        """In a fork of Python, where the processes are still the parent's."""
        Launcher._hang_up(self)

    def _hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _is_greeted(self, name: str) -> bool:
        assert self._connection
        greeting = self._connection.recv(256) if _has_news(self._connection, _GREETING_SECONDS) else b""
        expected = native.load().ffi.string(native.load().lib.FE_GREETING)
        if greeting and greeting != expected:
            raise errors.SimulationError(
                f"{name} was built for {greeting.decode(errors='replace')}, and this is {expected.decode()}: "
                "build it again, after `fastenv ns3 install` if it is in a source tree"
            )
        return bool(greeting)


class Forks(Launcher):
    def __init__(self, presume_dead: Callable[[], None], program: Path, cwd: Path, output: bool) -> None:
        super().__init__(presume_dead)
        self._program, self._cwd, self._output = program, cwd, output
        self._process: subprocess.Popen[bytes] | None = None
        self._returncode = 0

    def prepare(self) -> None:
        self.check()
        if self._connection:
            return
        self._connection, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._connection.setblocking(True)
        theirs.setblocking(True)
        shown = None if self._output else subprocess.DEVNULL
        try:
            with theirs:
                # Its own process group keeps Ctrl-C for Python.
                self._process = subprocess.Popen(
                    [self._program],
                    cwd=self._cwd,
                    env=os.environ | {"FASTENV_NS3_SOCKET": str(theirs.fileno())},
                    stdin=subprocess.DEVNULL,
                    stdout=shown,
                    stderr=shown,
                    pass_fds=[theirs.fileno()],
                    process_group=0,
                )
            greeted = self._is_greeted(str(self._program))
        except BaseException:
            self._hang_up()
            raise
        if not greeted:
            self._hang_up()
            raise errors.SimulationError(
                f"{self._program} did not connect, and {errors.ending(self._returncode)}: "
                "build it with fastenv's ai module (`fastenv ns3 build`), and see that it starts by hand",
                returncode=self._returncode,
            )

    def close(self, grace: float) -> None:
        try:
            if connection := self._connection:
                connection.shutdown(socket.SHUT_WR)
                _has_news(connection, grace)
        finally:
            self._hang_up()

    def disown(self) -> None:
        super().disown()
        if self._process:
            self._process.returncode, self._process = 0, None

    def _hang_up(self) -> None:
        super()._hang_up()
        process, self._process = self._process, None
        if process:
            # Before the wait, while the group's number is still its own.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            self._returncode = process.wait()
            self.unseen = f"ended with its spare process, which {errors.ending(self._returncode)}"


class ByHand(Launcher):
    unseen = "closed its connection"

    def __init__(self, presume_dead: Callable[[], None], program: Path | None, name: str | bool) -> None:
        super().__init__(presume_dead)
        name = secrets.token_hex(4) if name is True else name
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
            raise ValueError(f"attach is {name!r}, but it must be True, or a name of up to 64 letters and digits")
        self._command = f"FASTENV_NS3_ATTACH={name} gdb {shlex.quote(str(program or 'PROGRAM'))}"
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            self._listener.bind(f"\0fastenv-ns3-{name}")
        except OSError:
            self._listener.close()
            raise OSError(f"another agent already waits as {name!r}: choose another name") from None
        self._listener.setblocking(True)
        self._listener.listen()

    def prepare(self) -> None:
        print(f"Waiting for the next episode. Start the scenario, as in: {self._command}", file=sys.stderr, flush=True)
        self._hang_up()
        while True:
            self._connection, _ = self._listener.accept()
            # An abstract address has no permissions of its own.
            _, user, _ = struct.unpack("iII", self._connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user == os.geteuid() and self._is_greeted("the scenario"):
                return
            self._hang_up()

    def close(self, grace: float) -> None:
        self.disown()

    def disown(self) -> None:
        super().disown()
        self._listener.close()
