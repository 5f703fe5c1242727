"""Running the C++ compiler, with what it makes cached by content."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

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


def fingerprint(files: Sequence[Path]) -> list[str]:
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A folder from which `publish` moves files atomically."""
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(dir=cache_folder().absolute())
    except OSError as error:
        raise OSError(
            f"cannot compile into {cache_folder()} ({error.strerror}): set FASTENV_CACHE_DIR to a writable folder"
        ) from None
    with folder as name:
        yield Path(name)


def publish(draft: Path, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return draft.replace(path)


def run(command: Sequence[Any], failure: str, cwd: Path | None = None) -> str:
    """What a tool prints. If it fails, the error quotes it from its first complaint."""
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    if done.returncode:
        lines = done.stdout.splitlines()
        first = next((n for n, line in enumerate(lines) if re.search(r"error:|undefined ref", line)), len(lines))
        start = max(0, min(first - 3, len(lines) - _MOST_LINES))
        raise BuildError("\n".join([f"{failure}:", *lines[start : start + _MOST_LINES]]))
    return done.stdout


def object_file(source: Path, flags: Sequence[str], stamp: object) -> Path:
    """Compile, unless neither the source nor a header that it includes has changed. `stamp` stands for ns-3's."""
    listing = cached("headers", source, flags, stamp)

    def named_after(inputs: Sequence[Path]) -> Path:
        return cached("objects", listing.name, fingerprint(inputs)).with_suffix(".o")

    with contextlib.suppress(OSError, ValueError):
        if (known := named_after([Path(name) for name in json.loads(listing.read_bytes())])).exists():
            return known
    with scratch() as folder:
        command = [
            compiler(),
            *flags,
            "-MMD",
            "-MT",
            "object",
            "-MF",
            folder / "rule",
            "-c",
            source,
            "-o",
            folder / "object",
        ]
        while True:
            started = time.time()
            run(command, f"{source.name} does not compile. Mend the first of these errors")
            inputs = _prerequisites(os.fsdecode((folder / "rule").read_bytes()))
            path = named_after(inputs)
            # An edit during the compilation would file the old code under the new text.
            if not any(started < file.stat().st_mtime <= time.time() for file in inputs):
                break
        (folder / "listing").write_text(json.dumps([str(file) for file in inputs]))
        publish(folder / "listing", listing)
        return publish(folder / "object", path)


def _prerequisites(rule: str) -> list[Path]:
    """The files of a Makefile rule, as the compiler escapes them."""
    names = re.split(r"(?<!\\)\s+", rule.removeprefix("object:").replace("\\\n", " ").strip())
    return [Path(re.sub(r"\\([ \t#])", r"\1", name).replace("$$", "$")).absolute() for name in names]
