import pytest

from fastenv.cli import main

COUNTER = """\
number domain level = 0..9
level fluent count() { initially: () = 0; }
bool fluent fixed() { initially: () = true; }
action add(integer n in {1, 4}) { precondition: count() + n <= 9 effect: count() += n; }
bool function goal() = count() == 9
procedure main() { while (true) add(1); }
procedure fours() { while (true) add(4); }
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counter.gpp").write_text(COUNTER)

    def command(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return command


def test_check_prints_the_sizes_and_on_request_the_code(run):
    status, out, _ = run("golog check counter.gpp --program main")
    assert status == 0
    assert "ground actions: 2" in out and "2, of which 1 never change" in out and "program main: 1 position" in out
    assert "def scan" not in out and "def scan" in run("golog check counter.gpp --code")[1]


def test_an_error_keeps_its_quoted_line(run, tmp_path):
    (tmp_path / "counter.gpp").write_text(COUNTER.replace("= count() == 9", "= cuont() == 9"))
    for command in ("golog check", "golog plan", "train", "solve"):
        status, out, error = run(f"{command} counter.gpp")
        first, quoted, caret, advice = error.splitlines()
        assert (status, out) == (2, "")
        assert first.startswith("error: counter.gpp:5:24:") and quoted[caret.index("^") :].startswith("cuont")
        assert "`count`" in advice


def test_a_missing_file_is_named(run):
    assert run("golog check nowhere.gpp") == (2, "", "error: nowhere.gpp: No such file or directory\n")


def test_plan_prints_a_shortest_plan(run):
    status, out, _ = run("golog plan counter.gpp")
    assert status == 0
    assert [line.split()[1] for line in out.splitlines()[:-1]] == ["add(1)", "add(4)", "add(4)"]


def test_a_bundled_domain_is_checked_and_planned(run):
    assert "ground actions: 12" in run("golog check blocksworld --set blocks=3")[1]
    assert "program control" in run("golog check elevator")[1]
    assert "A shortest plan has 6 steps" in run("golog plan blocksworld")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check tcp", "tcp is no Golog domain"),
        ("plan blockworld", "did you mean blocksworld?"),
        ("plan elevator --program control", "change elevator with --set"),
        ("check counter.gpp --set program=main", "a file takes --program"),
        ("run elevator", "use golog plan elevator"),
    ],
)
def test_a_wrong_kind_of_domain_gets_advice(run, line, message):
    status, _, error = run(f"golog {line}")
    assert status == 2 and message in error


def test_plan_follows_the_program(run):
    assert "9 steps" in run("golog plan counter.gpp --program main")[1]
    status, out, _ = run("golog plan counter.gpp --program fours")
    assert status == 1 and "no plan" in out


def test_functions_come_from_a_module(run, tmp_path):
    (tmp_path / "counter_predicates.py").write_text("def enough(count):\n    return count >= 8\n")
    (tmp_path / "counter.gpp").write_text(COUNTER.replace("count() == 9", "enough(count())"))
    status, out, _ = run("golog check counter.gpp --functions counter_predicates")
    assert status == 0 and "no errors" in out
    assert run("golog check counter.gpp")[0] == 2


def test_a_file_trains_and_its_q_file_is_followed(run, tmp_path):
    assert run("train counter.gpp --algorithm q_learning --agents 8 --episodes 300 --seed 0 --no-plots")[0] == 0
    (q_file,) = tmp_path.glob("output/output_Q_parameters/output_Q_*.csv")
    assert q_file.read_text().splitlines()[1].startswith("count()=0,")
    status, out, _ = run(f"eval counter.gpp {q_file}")
    assert status == 0 and out.count("add(4)") >= 2


def test_solve_takes_a_program(run):
    assert "is 98.0000" in run("solve counter.gpp --gamma 1")[1]
    assert "is 92.0000" in run("solve counter.gpp --gamma 1 --set program=main")[1]
