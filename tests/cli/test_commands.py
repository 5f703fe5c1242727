import re
import signal
from pathlib import Path

import pytest

from fastenv import plots, runs, tabular
from tests.runs.spreadsheets import rows_of

SMALL = "-a sarsa --agents 8 --episodes 300 --seed 1"
OWN = "tests.runs.own_models"


def test_the_main_job(fastenv):
    status, out, err = fastenv("train tcp --seed 1")
    assert (status, err) == (0, "")
    assert "4,096 agents, 500 episodes, seed 1" in out
    for algorithm in ("q_learning", "sarsa", "sarsa_lambda"):
        assert re.search(rf"^{algorithm} +11\d\.\d\d ± 0\.\d\d +[\d.]+ +97\.\d\d +97\.40 ", out, re.MULTILINE)
    assert re.search(r"-+ SYN(/ACK)? -+>", out)
    assert re.search(r"<-+ ACK -+", out)
    assert max(map(len, out.splitlines())) <= 80
    assert len(list(Path("output/plots").glob("*.png"))) == 2
    assert len(list(Path("output/output_csv").glob("output_qlearning_*.csv"))) == 1
    table = fastenv("plot").out
    assert all(interval in table for interval in re.findall(r"\S+ ± \S+", out))
    assert Path("output/plots/comparison.png").exists()


def test_every_option_reaches_the_run(fastenv):
    given = {"agents": "3", "envs": "2", "seed": "9", "epsilon": "0.5", "alpha": "0.25", "gamma": "0.75"}
    given |= {"lambda": "0.7", "epsilon_decay": "0.9", "epsilon_min": "0.2", "alpha_decay": "0.8", "alpha_min": "0.1"}
    given |= {"max_steps": "11", "record_every": "4", "agent": "2", "first_episode": "6"}
    options = (f"--{name.replace('_', '-')}={value}" for name, value in given.items())
    line = "train tcp -a sarsa --episodes 10 --set acks_fin=0.5 --threads 1 --no-log --no-plots -o runs"
    assert fastenv(line, *options).status == 0
    saved = dict(rows_of(runs.RunFiles.named("latest", Path("runs")).parameters))
    assert saved.items() >= {**given, "total_episodes": "10", "machine.acks_fin": "0.5"}.items()
    assert not list(Path("runs").rglob("*.png")) + list(Path("runs").glob("log/*"))


def test_from_repeats_and_resume_goes_on(fastenv):
    for line in (f"train tcp {SMALL}", "train --from latest", "train --resume latest --episodes 5"):
        assert fastenv(line, "--no-plots").status == 0
    first, again, later = map(rows_of, sorted(Path("output/output_csv").iterdir()))
    assert first == again
    assert [row[0] for row in later[1:]] == ["300", "301", "302", "303", "304"]


def test_an_original_parameters_file_gets_a_note(fastenv):
    Path("old.csv").write_text("algorithm_used,sarsa\nepsilon,.2\nmax_steps,9\ntotal_episodes,5\nalpha,.1\ngamma,.9")
    status, _, err = fastenv("train --from old.csv --no-plots")
    assert status == 0
    assert re.fullmatch(r"note: old\.csv has no seed or machine.*seed \d{1,9}\n", err)


def test_eval_follows_what_solve_saves(fastenv):
    out = fastenv("solve tcp --save best.csv --diagram best.svg").out
    assert "97.3985" in out
    assert re.search(r"SYN_sent_rcvd_SYN_ACK +ACK +100\.8355", out)
    out = fastenv("eval best.csv --diagram followed.png").out
    assert re.search(r"exact value \(gamma 0\.9\) +97\.3985", out)
    assert Path("best.svg").exists()
    assert Path("followed.png").exists()
    assert "193.6667" in fastenv("solve tcp --gamma 1").out


def test_eval_takes_the_runs_model_and_the_chosen_agent(fastenv):
    fastenv(f"train tcp {SMALL} --gamma 0.8 --set close_reward=50 --no-plots")
    files = runs.RunFiles.named("latest", Path("output"))
    model = runs.repeat(files.parameters)[0].named.model
    values = tabular.greedy_values(model, runs.Archive.open(files.archive).q(model), 0.8)
    other = int((values != values[0]).argmax())
    assert f"{values[0]:.4f}" in fastenv("eval", files.q).out
    assert f"{values[other]:.4f}" in fastenv(f"eval tcp {files.id} --agent {other}").out
    assert "holds one table" in fastenv("eval --agent 1", files.q).err


def test_a_model_that_is_no_machine_gets_a_list_of_steps(fastenv):
    status, out, _ = fastenv(f"train {OWN}:corridor --set length=3 {SMALL}")
    assert status == 0
    assert re.search(r"0 +right +1 +-1\n1 +right +2 +-1\nTerminated in 2 after 2 steps", out)
    assert [path.name[:6] for path in Path("output/plots").iterdir()] == ["curves"]
    assert "not bundled" in fastenv("eval latest").err
    assert "after 2 steps" in fastenv(f"eval {OWN}:corridor latest").out
    assert "parameters are not given" in fastenv(f"eval {OWN}:SHORT_CORRIDOR latest").err
    assert "2 more states" in fastenv(f"solve {OWN}:CORRIDOR --rows 2").out


def test_the_current_folder_is_importable(fastenv):
    Path("a_users_file.py").write_text("import fastenv\nmachine = fastenv.tcp.machine('simplified')\n")
    assert "779.7" in fastenv("solve a_users_file:machine").out


def test_a_module_may_be_given_by_its_file(fastenv):
    Path("my models").mkdir()
    for name in ("a_users_path.py", "random.py"):
        Path("my models", name).write_text("import fastenv\nmachine = fastenv.tcp.machine('simplified')\n")
    Path("my models/a_faulty_path.py").write_text("\n1 / 0\n")
    assert "779.7" in fastenv("solve", "my models/a_users_path.py:machine").out
    assert "another module is called random" in fastenv("solve", "my models/random.py:machine").err
    assert "a_faulty_path.py, line 2): ZeroDivisionError" in fastenv("solve", "my models/a_faulty_path.py:model").err


def test_a_run_keeps_its_parameters_under_another_spelling_of_its_model(fastenv):
    Path("a_users_maker.py").write_text(f"from {OWN} import corridor\n")
    fastenv(f"train a_users_maker.py:corridor --set length=3 {SMALL} --no-plots")
    status, out, err = fastenv("eval a_users_maker:corridor latest")
    assert (status, err) == (0, "") and "after 2 steps" in out


def test_an_id_is_a_model_whose_runs_need_no_naming(fastenv):
    assert "97.3985" in fastenv("solve fastenv/Tcp-v0").out
    assert fastenv(f"train FrozenLake-v1 --set is_slippery=false {SMALL} --gamma 0.5 --no-plots").status == 0
    status, out, err = fastenv("eval latest")
    assert (status, err) == (0, "") and re.search(rf"optimum +{0.5**5:.4f}", out)
    assert fastenv("eval fastenv/FrozenLake-v1 latest").out.endswith(out.partition("\n")[2])


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_an_algorithm_is_spelled_as_people_do(fastenv, command):
    status, out, _ = fastenv(f"{command} tcp -a Q-learning,SARSA --episodes 2 --no-plots")
    assert status == 0 and "q_learning" in out and "sarsa" in out


@pytest.mark.parametrize(("group", "command"), [("golog", "plan"), ("ns3", "build"), ("muzero", "play")])
def test_a_group_without_a_command_lists_them(fastenv, group, command):
    status, out, err = fastenv(group)
    assert (status, err) == (0, "") and f"fastenv {group}" in out and command in out


def test_names_are_printed_and_drawn_as_they_are(fastenv):
    status, out, err = fastenv(f"train {OWN}:MACHINE {SMALL}")
    assert (status, err) == (0, "")
    assert "[/bold] $x^{$" in out
    assert r"line\nbreak\x1b[2J" in out


def test_an_unbounded_return_still_trains(fastenv):
    status, out, _ = fastenv(f"train {OWN}:endless {SMALL} --gamma 1 --no-plots")
    assert status == 0
    assert re.search(r"sarsa +80\.00 ± 0\.00 +n/a +n/a +n/a", out)
    assert "and 50 more steps\nTruncated" in out


def test_a_solution_with_an_endless_cost_can_be_evaluated(fastenv):
    fastenv(f"solve {OWN}:trap --gamma 1 --save best.csv")
    assert "-inf" in Path("best.csv").read_text()
    assert re.search(r"exact value \(gamma [\d.]+\) +5\.0000", fastenv(f"eval {OWN}:trap best.csv").out)


def test_ctrl_c_while_drawing_is_quiet(fastenv, monkeypatch):
    monkeypatch.setattr(plots, "draw_training", lambda outcomes: signal.default_int_handler(signal.SIGINT, None))
    status, out, err = fastenv(f"train tcp {SMALL}")
    assert (status, err.strip()) == (130, "")
    assert "Saved in output" in out


def test_a_stuck_policy_shows_its_step_once(fastenv):
    fastenv("solve tcp --gamma 0 --save idle.csv")
    assert re.search(r"\(waits\) +\d+ x -1", fastenv("eval idle.csv").out)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train", "name a model"),
        ("trian tcp", "No such command"),
        ("train udp", "there is no model 'udp'"),
        ("train nowhere:model", "No module named 'nowhere'"),
        (f"train {OWN}:broken", r"own_models\.py, line \d+\): KeyError"),
        (f"train {OWN}:STATES", "must be a Model, a Machine or a function"),
        (f"train {OWN}:MACHINE --set a=1", "no parameter 'a': it has none"),
        ("train tcp -a sarsa,dqn", "there is no algorithm 'dqn'"),
        ("train tcp --agents many", "Invalid value for '--agents'"),
        ("train tcp --agents 0", "agents must be at least 1"),
        ("train tcp --envs 0", "envs must be at least 1"),
        ("train tcp --agent 4096", "agent must be at most 4,095"),
        ("train tcp --epsilon nan", "epsilon is nan"),
        ("train tcp --threads 0", "threads must be at least 1"),
        ("train tcp --agents 2000000000", "TB"),
        ("train tcp --set accepts_syn=0.95", "over 1"),
        ("train tcp --set speed=1", "no parameter 'speed'"),
        ("train tcp --set acks_fin=often", "acks_fin must be numeric"),
        ("train tcp --set acks_fin", "name=value"),
        ("train tcp -o file/output", "cannot write file/output"),
        ("train --from absent.csv", "absent.csv: No such file"),
        ("train --from latest", "there are no runs in output"),
        ("train --from file --resume file", "give one of them"),
        ("train tcp --resume file", "file is not a Q file"),
        ("eval 2020_01_01_00_00_00", "there is no run"),
        ("eval .", "is a folder: give a run's file"),
        ("plot .", "is a folder"),
        ("eval tcp", "tcp is a model: give a run after it"),
        ("train TCP_full", "did you mean tcp-full"),
        ("train FrozenLake-v0", "did you mean FrozenLake-v1"),
        ("train connect-four", "2 players, .* use fastenv muzero train"),
        ("train ridge.py", "as in ridge.py:NAME"),
        ("train ridge.py:ridge", "No such file.*ridge.py"),
        (f"train {OWN}:coridor", "did you mean (corridor|CORRIDOR)"),
        ("solve FrozenLake-v1 --set env=os:Id-v0", "multiple values for argument 'env'"),
        ("eval a b c", "one run"),
        ("plot", "there are no runs"),
        ("plot file --to curves.doc", "must end in .png"),
        ("solve tcp --gamma 2", "gamma is 2"),
        ("solve tcp --save file/q.csv", "cannot write"),
        (f"solve {OWN}:CORRIDOR --save q.csv --diagram a.png", "no state diagram"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(fastenv, monkeypatch, line, message):
    monkeypatch.setattr(tabular, "train", lambda *_, **__: pytest.fail("training began"))
    Path("file").touch()
    status, out, err = fastenv(line)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"error: .*{message}.*\n", err)
    assert list(Path().iterdir()) == [Path("file")]
