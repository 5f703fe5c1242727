"""Scripts run in a process of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def start(script, **environment):
    """`script` is source text, or a path."""
    arguments = [str(script)] if isinstance(script, Path) else ["-c", textwrap.dedent(script)]
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in environment.items()}
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-W", "error", *arguments], env=variables, stdout=pipe, stderr=pipe)


def finish(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors.decode()
    return output.decode().strip()


def output_of(script, **environment):
    return finish(start(script, **environment))
