"""Runs the examples of each page, in order, in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """(language, file name or "", text). A block that opens with ```gpp name.gpp is a file for the later ones."""
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = [line for language, _, text in blocks(page) if language == "sh" for line in text.splitlines()]
    return [shlex.split(line, comments=True) for line in lines if line.startswith("fastenv ")]


def program(page):
    return "\n".join(text for language, name, text in blocks(page) if language == "python" and not name)


def run(arguments, folder):
    environment = {**os.environ, "PYTHONWARNINGS": "error::RuntimeWarning"}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if program(page) or commands(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    for _, name, text in blocks(page):
        if name:
            (tmp_path / name).write_text(text, encoding="utf-8")
    if program(page):
        (tmp_path / "page.py").write_text(program(page), encoding="utf-8")
        run(["page.py"], tmp_path)
    for command in commands(page):
        run(["-m", *command], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
