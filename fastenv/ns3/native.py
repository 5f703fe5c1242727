"""Python's end of the bridge, in C. It is compiled on first use, so that installing needs no compiler."""

import functools
import importlib.util
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import cffi
import numpy as np
from cffi import recompiler

from fastenv.ns3 import artefacts, toolchain
from fastenv.ns3.toolchain import NATIVE

_MODULE = "_fastenv_ns3"
_FROM_LAYOUT = """
    static char *const FE_GREETING;
    typedef struct {
        uint32_t lanes, roomy, widens_integers, spoiled;
        int32_t spoiled_status;
        int64_t exit_timeout_ns;
        uint64_t json_offset, json_size, batch_offset, observation_size, action_size; ...;
    } fe_header;
    typedef struct { int32_t pid, wait_status; uint64_t run, tail_size; char tail[...]; ...; } fe_lane;
    typedef struct { uint64_t lane, ticket, run; int64_t run_offset, grace_ns; } fe_request;
    uint64_t fe_control_size(uint64_t lanes);
    fe_lane *fe_lane_at(fe_header *header, uint64_t lane);
"""


class Native(NamedTuple):
    """`agent.c` as cffi binds it, and the module of `values.c`."""

    ffi: Any
    lib: Any
    values: Any


@functools.cache
def load() -> Native:
    sources = [NATIVE / name for name in ("agent.c", "agent.h", "layout.h", "ring.h", "values.c")]
    versions = cffi.__version__, np.__version__, sysconfig.get_config_var("SOABI")
    path = toolchain.cached("agent", artefacts.fingerprint(sources), _FROM_LAYOUT, versions).with_suffix(".so")
    artefacts.make(path, _compile)
    specs: list[Any] = [importlib.util.spec_from_file_location(name, path) for name in (_MODULE, f"{_MODULE}_values")]
    agent, values = map(importlib.util.module_from_spec, specs)
    return Native(agent.ffi, agent.lib, values)


def _compile(draft: Path) -> None:
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        raise FileNotFoundError(f"the ns-3 bridge needs Python's headers in {headers}: run `apt install python3-dev`")
    builder = cffi.FFI()
    builder.cdef((NATIVE / "agent.h").read_text() + _FROM_LAYOUT)
    source = draft.with_name("module.c")
    # `emit_c_code` does the same, but prints.
    recompiler.make_c_source(builder, _MODULE, '#include "agent.c"\n#include "values.c"', str(source))
    options = ["-x", "c", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-D_CFFI_NO_LIMITED_API"]
    includes = [f"-I{folder}" for folder in (NATIVE, headers, np.get_include())]
    command = [toolchain.compiler(), *options, *includes, source, "-o", draft]
    toolchain.run(command, "fastenv's side of the ns-3 bridge does not compile")
