"""Python's end of the bridge, in C. It is compiled on first use, so that installing needs no compiler."""

import contextlib
import functools
import importlib.util
import io
import sysconfig
from pathlib import Path
from typing import Any

import cffi

from fastenv.ns3 import toolchain
from fastenv.ns3.toolchain import NATIVE

_MODULE = "_fastenv_ns3"
_FROM_LAYOUT = """
    #define FE_MOST_REQUEST ...
    static char *const FE_GREETING;
    typedef struct {
        uint32_t lanes, roomy, avoids_uint64, spoiled;
        int32_t spoiled_status;
        int64_t exit_timeout_ns;
        uint64_t json_offset, json_size, batch_offset, observation_size, action_size; ...;
    } fe_header;
    typedef struct { int32_t pid, wait_status; uint64_t run, tail_size; char tail[...]; ...; } fe_lane;
    typedef struct { uint64_t lane, ticket, run; int64_t run_offset, grace_ns; } fe_request;
    uint64_t fe_control_size(uint64_t lanes);
    fe_lane *fe_lane_at(fe_header *header, uint64_t lane);
"""


@functools.cache
def load() -> Any:
    """The extension module, with its `ffi` and `lib`."""
    sources = [NATIVE / name for name in ("agent.c", "agent.h", "layout.h", "ring.h")]
    key = toolchain.fingerprint(sources), _FROM_LAYOUT, cffi.__version__, sysconfig.get_config_var("SOABI")
    path = toolchain.cached("agent", key).with_suffix(".so")
    if not path.exists():
        _compile(path)
    spec: Any = importlib.util.spec_from_file_location(_MODULE, path)
    return importlib.util.module_from_spec(spec)


def _compile(path: Path) -> None:
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        raise FileNotFoundError(f"the ns-3 bridge needs Python's headers in {headers}: run `apt install python3-dev`")
    builder = cffi.FFI()
    builder.cdef((NATIVE / "agent.h").read_text() + _FROM_LAYOUT)
    builder.set_source(_MODULE, '#include "agent.c"')
    with toolchain.scratch() as folder:
        with contextlib.redirect_stdout(io.StringIO()):
            builder.emit_c_code(str(folder / "module.c"))
        options = ["-x", "c", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{NATIVE}", f"-I{headers}"]
        command = [toolchain.compiler(), *options, folder / "module.c", "-o", folder / "module.so"]
        toolchain.run(command, "fastenv's side of the ns-3 bridge does not compile")
        toolchain.publish(folder / "module.so", path)
