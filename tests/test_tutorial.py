import re
import subprocess

from fastenv import backend, export, tabular, tcp
from tests.test_docs import ROOT, blocks
from tests.tutorial import PROGRAM


def test_the_tutorial_is_short_and_needs_no_source_file(capsys):
    assert len(PROGRAM.splitlines()) < 40
    exec(PROGRAM, namespace := {})
    printed = capsys.readouterr().out
    learned, best = map(float, re.search(r"learned (\S+) of (\S+)", printed).groups())
    assert 0.95 * best < learned <= best + 1e-9
    assert "search goes up" in printed
    assert backend.compiles(namespace["ridge"])


def test_the_c_of_the_export_page_compiles(tmp_path):
    model = tcp.model()
    export.library(model, tmp_path, q=tabular.solve(model).q)
    (tmp_path / "page.c").write_text(next(text for kind, _, text in blocks(ROOT / "docs" / "export.md") if kind == "c"))
    options = "-Wall", "-Werror", "-shared", "-fPIC", "-Wl,--no-undefined"
    subprocess.run(["cc", *options, "page.c", "-L.", "-ltcp"], cwd=tmp_path, check=True)
