"""The program of docs/tutorial.md."""

from tests.test_docs import ROOT, blocks

PROGRAM = blocks(ROOT / "docs" / "tutorial.md")[0][2]


def tutorial_model():
    namespace = {}
    exec(PROGRAM.partition("print(")[0], namespace)
    return namespace["ridge"]
