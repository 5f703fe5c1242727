from rich.cells import cell_len

from fastenv.cli import terminal


def test_a_table_is_aligned(capsys):
    terminal.table(["state"], ["value"], [["雪", "1.5"], ["a long one", "-100.25"]])
    lines = ["state          value", "─" * 20, "雪               1.5", "a long one   -100.25"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_table_too_wide_is_folded_and_loses_nothing(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "24")
    terminal.table(["state"], ["value"], [["on(a, b) on(b, table) " + "雪" * 20, "7"]])
    _, _, first, *others = lines = capsys.readouterr().out.splitlines()
    assert max(map(cell_len, lines)) == 24
    assert "".join([first.removesuffix("7"), *others]).replace(" ", "") == "on(a,b)on(b,table)" + "雪" * 20
