"""ns-3's source trees: our module in contrib/ai, and programs built by the tree's own `ns3` script."""

import os
import shutil
import sys
from pathlib import Path

from fastenv.ns3 import toolchain
from fastenv.ns3.toolchain import NATIVE

_FILES = ("ai/*", "include/ns3/*", "layout.h", "ring.h", "CMakeLists.txt")


def is_tree(folder: Path) -> bool:
    return (folder / "ns3").is_file() and (folder / "src" / "core").is_dir()


def install(tree: str | os.PathLike[str]) -> Path:
    """Put the module in the tree's contrib/ai, or bring it up to date. Files that others added there stay."""
    if not is_tree(Path(tree)):
        raise FileNotFoundError(
            f"{tree} is not a source tree of ns-3.36 or later: name the folder with the `ns3` script"
        )
    module = Path(tree, "contrib", "ai")
    if module.exists() and any(module.iterdir()) and not _is_ours(module):
        raise FileExistsError(f"{module} holds another module: move it out of contrib, and its programs to scratch")
    for source in (file for pattern in _FILES for file in sorted(NATIVE.glob(pattern))):
        copy = module / source.relative_to(NATIVE)
        # An unchanged file keeps its date, and so is not compiled again.
        if source.name != "ai-module.h" and not (copy.exists() and copy.read_bytes() == source.read_bytes()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft := copy.with_name(f".{copy.name}.draft"))
            draft.replace(copy)
    return module


def build_target(tree: Path, target: str) -> Path:
    """Build as `./ns3 run` would, and return the program."""
    if not _is_ours(tree / "contrib" / "ai"):
        raise FileNotFoundError(
            f"{tree} lacks fastenv's module: run `fastenv ns3 install` on it, then `./ns3 configure`"
        )
    if target.startswith("-") or any(letter.isspace() for letter in target):
        raise ValueError(f"targetName is {target!r}, but it must be a program's name: pass arguments in ns3Settings")
    script = [sys.executable, "ns3"]
    failure = f"`./ns3` could not build {target} in {tree}"
    toolchain.run([*script, "build", target], failure, cwd=tree)
    shown = toolchain.run([*script, "run", "--no-build", "--command-template", "echo %s", target], failure, cwd=tree)
    return tree / shown.strip().splitlines()[-1]


def _is_ours(module: Path) -> bool:
    return (module / "ai" / "container.cc").exists()
