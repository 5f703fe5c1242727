"""A real Ray cluster of two nodes that never leaves the loopback interface.

Left to itself, Ray finds its address by pointing a socket at a public DNS server, and listens on every interface.
Its API server asks the clouds' metadata addresses even with the dashboard and the usage statistics off, so the
head node here goes without one. That rules out `ray start` and `ray.cluster_utils`.
"""

import contextlib
import dataclasses
import json
import os
import secrets
import subprocess
import sys
import tempfile

import psutil

LOOPBACK = "127.0.0.1"


@dataclasses.dataclass(frozen=True)
class Cluster:
    address: str
    environment: dict  # that a driver needs
    keeper: psutil.Process
    raylets: list  # the head's first


@contextlib.contextmanager
def two_nodes(cpus=(1, 1)):
    """The nodes belong to a process of their own, and end when its standard input closes."""
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as scratch:  # a socket's path has to be short
        environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes Ray's own address the loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": scratch,
            "RAY_worker_niceness": "0",  # at the default of 15, workers starve on a loaded machine
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        command = [sys.executable, __file__, *map(str, cpus)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=inherited | environment, cwd=scratch, **pipes) as keeper:
            try:
                address, raylets = json.loads(keeper.stdout.readline())
                yield Cluster(address, environment, psutil.Process(keeper.pid), [*map(psutil.Process, raylets)])
            finally:
                started = psutil.Process(keeper.pid).children(recursive=True)
                for process in started:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()


def _keep_nodes(head_cpus, other_cpus):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class Head(Node):
        def start_api_server(self, **_):
            pass

    def parameters(cpus, **more):
        ports = {"min_worker_port": 0, "max_worker_port": 0}
        size = {"num_cpus": cpus, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 2**27}
        return RayParams(node_ip_address=LOOPBACK, include_log_monitor=False, **ports, **size, **more)

    head = Head(parameters(head_cpus, include_dashboard=False, no_monitor=True), head=True)
    other = Node(parameters(other_cpus, gcs_address=head.gcs_address, webui=""))
    raylets = [node.all_processes["raylet"][0].process.pid for node in (head, other)]
    print(json.dumps([head.gcs_address, raylets]), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _keep_nodes(*map(int, sys.argv[1:]))
