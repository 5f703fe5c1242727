"""Every address here is a loopback port that the test itself holds."""

import contextlib
import socket
import sys
import threading
import time

import pytest

import fastenv
from fastenv.sweeps import connection

pytestmark = pytest.mark.filterwarnings("ignore:::ray")


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.5)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def refused(port, cause, tmp_path):
    address = f"127.0.0.1:{port.getsockname()[1]}"
    started = time.monotonic()
    with pytest.raises(ConnectionError, match=rf"cannot reach a Ray cluster at {address} \({cause}.*ray start"):
        fastenv.sweep("tcp", ray=address, folder=tmp_path)
    assert time.monotonic() - started < 60  # Ray alone takes minutes
    assert not any(tmp_path.iterdir())


def test_a_closed_port(port, tmp_path):
    refused(port, "Connection refused", tmp_path)


def test_a_silent_port(port, tmp_path):
    port.listen()
    refused(port, "timed out", tmp_path)


def answering(port, reply, monkeypatch):
    def answer():
        with port.accept()[0] as link, contextlib.suppress(OSError):
            link.sendall(reply)
            while link.recv(100):
                pass

    monkeypatch.setattr(connection, "PATIENCE", 30)
    port.listen()
    threading.Thread(target=answer, daemon=True).start()


def test_a_web_server(port, tmp_path, monkeypatch):
    answering(port, b"HTTP/1.1 400 Bad Request\r\n\r\n", monkeypatch)
    refused(port, "something else answers", tmp_path)


def test_a_machine_outside_the_cluster_is_told_how_to_join(port, monkeypatch):
    answering(port, b"\0\0\0\4\0\0\0\0\0", monkeypatch)
    monkeypatch.setattr(connection.psutil, "process_iter", lambda *_, **__: [])
    with pytest.raises(ConnectionError, match=r"not a node .* `ray start --address=127"):
        fastenv.sweep("tcp", ray=f"127.0.0.1:{port.getsockname()[1]}", folder=None)


@pytest.mark.parametrize("address", ["", "local", "127.0.0.1", ":6379", "127.0.0.1:99999", "ray://127.0.0.1:1", 6379])
def test_what_is_no_address(address):
    with pytest.raises((ValueError, TypeError), match="a Ray address"):
        fastenv.sweep("tcp", ray=address, folder=None)


def test_without_ray_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[ray\]"'):
        fastenv.sweep("tcp", ray="auto", folder=None)
