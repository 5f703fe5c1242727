"""Joining a Ray cluster. Ray itself retries a wrong address for minutes, so it is tried here first."""

import contextlib
import logging
import os
import socket
import urllib.parse
from collections.abc import Iterator
from typing import Any

import psutil

from fastenv import extras

PATIENCE = 3.0  # seconds, to connect and again to be answered
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"  # as every gRPC client opens
_SETTINGS_FRAME = b"\4"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MANY_MACHINES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields the `ray` module. A connection that the caller made is used, and left open."""
    ray = _import_ray(address != "auto" and _host_and_port(address)[0] in _LOOPBACK)
    if ray.is_initialized():
        if address != "auto" and address != (joined := ray.get_runtime_context().gcs_address):
            raise ValueError(f"this process is already connected to Ray at {joined}, not {address}: give 'auto'")
        yield ray
        return
    if address == "auto":
        address = ray._private.services.get_ray_address_from_environment(address, None)
    _require_answer(address)
    _require_own_node(address)
    try:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (RuntimeError, ray.exceptions.RayError) as error:
            raise ConnectionError(f"cannot join the Ray cluster at {address}: {error}") from error
        yield ray
    finally:
        ray.shutdown()


def _import_ray(on_loopback: bool) -> Any:
    """Unless told on import that there is one machine, Ray swaps a loopback address for the machine's outward one."""
    told = on_loopback and _MANY_MACHINES not in os.environ
    if told:
        os.environ[_MANY_MACHINES] = "0"
    try:
        return extras.require("ray", "ray", "running on a Ray cluster")
    finally:
        if told:
            del os.environ[_MANY_MACHINES]


def _host_and_port(address: str) -> tuple[str, int]:
    if not isinstance(address, str):
        raise TypeError(f"a Ray address must be text, such as 'auto' or 'head:6379', not {address!r}")
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    raise ValueError(f"a Ray address is the head node's HOST:PORT, as `ray start` prints it, or auto, not {address!r}")


def _require_answer(address: str) -> None:
    try:
        with socket.create_connection(_host_and_port(address), PATIENCE) as link, link.makefile("rb") as answer:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            link.sendall(_GREETING)
            if answer.read(4)[3:] != _SETTINGS_FRAME:
                raise ConnectionError("something else answers on that port")
    except OSError as error:
        raise ConnectionError(
            f"cannot reach a Ray cluster at {address} ({error.strerror or error}): "
            "give the address that `ray start --head` printed"
        ) from None


def _require_own_node(address: str) -> None:
    if not any(process.info["name"].startswith("raylet") for process in psutil.process_iter(["name"], ad_value="")):
        raise ConnectionError(
            f"this machine is not a node of the Ray cluster at {address}: run this on one that is, "
            f"or join with `ray start --address={address} --num-cpus=0`"
        )
