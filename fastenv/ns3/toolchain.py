"""Running the C++ compiler, with what it makes cached by content."""

import contextlib
import errno
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastenv.ns3 import artefacts
from fastenv.ns3.errors import BuildError
from fastenv.storage import cache_folder

NATIVE = Path(__file__).resolve().parent.parent / "native"
_MOST_LINES = 40


def compiler() -> Path:
    """The C++ compiler: $CXX, or else the first on the path."""
    if sys.platform != "linux":
        raise FileNotFoundError("the ns-3 bridge needs Linux")
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "clang++", "c++"]
    for found in filter(None, map(shutil.which, names)):
        return Path(found).absolute()
    raise FileNotFoundError(
        f"the C++ compiler {names[0]} was not found: install one (`apt install g++`), or set CXX to one program"
    )


def cached(kind: str, *description: object) -> Path:
    """Where the cache keeps what this compiler makes from this description."""
    program = compiler().resolve()
    status = program.stat()
    key = hashlib.sha256(repr((program, status.st_size, status.st_mtime_ns, description)).encode())
    return cache_folder().absolute() / "ns3" / kind / key.hexdigest()[:32]


def run(command: Sequence[Any], failure: str, cwd: Path | None = None) -> str:
    """What a tool prints. If it fails, the error quotes it from its first complaint."""
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    if done.returncode:
        if os.strerror(errno.ENOSPC) in done.stdout:
            failure = "a disk is full. Make room, or set FASTENV_CACHE_DIR and TMPDIR to folders that have it"
        lines = done.stdout.splitlines()
        first = next((n for n, line in enumerate(lines) if re.search(r"error:|undefined ref", line)), len(lines))
        start = max(0, min(first - 3, len(lines) - _MOST_LINES))
        raise BuildError("\n".join([f"{failure}:", *lines[start : start + _MOST_LINES]]))
    return done.stdout


def object_file(source: Path, flags: Sequence[str], stamp: object) -> Path:
    """Compile, unless neither the source nor a header that it includes has changed. `stamp` stands for ns-3's."""
    listing = cached("headers", source, flags, stamp)
    if known := _known_object(listing):
        return known
    with artefacts.drafting(listing) as folder:
        if known := _known_object(listing):
            return known
        draft, rule = folder / "object", folder / "rule"
        command = [compiler(), *flags, "-MMD", "-MT", "object", "-MF", rule, "-c", source, "-o", draft]
        while True:
            started = time.time()
            run(command, f"{source.name} does not compile. Mend the first of these errors")
            inputs = _prerequisites(os.fsdecode(rule.read_bytes()))
            path = _object_path(listing, inputs)
            # An edit during the compilation would file the old code under the new text.
            if not any(started < file.stat().st_mtime <= time.time() for file in inputs):
                break
        (folder / "listing").write_bytes(b"\0".join(map(os.fsencode, inputs)))
        (folder / "listing").replace(listing)
        return artefacts.publish(draft, path)


def _object_path(listing: Path, inputs: Sequence[Path]) -> Path:
    return cached("objects", listing.name, artefacts.fingerprint(inputs)).with_suffix(".o")


def _known_object(listing: Path) -> Path | None:
    """`listing` names the files that the last compilation read."""
    with contextlib.suppress(OSError):
        path = _object_path(listing, [Path(os.fsdecode(name)) for name in listing.read_bytes().split(b"\0")])
        if artefacts.is_whole(path):
            return path
    return None


def _prerequisites(rule: str) -> list[Path]:
    """The files of a Makefile rule, as the compiler escapes them."""
    names = re.split(r"(?<!\\)\s+", rule.removeprefix("object:").replace("\\\n", " ").strip())
    return [Path(re.sub(r"\\([ \t#])", r"\1", name).replace("$$", "$")).absolute() for name in names]
