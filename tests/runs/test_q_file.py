import numpy as np
import pytest

from fastenv import runs, tabular, tcp
from fastenv.runs import sheet
from tests.runs import own_models
from tests.runs.spreadsheets import WAYS, rows_of, save_again


@pytest.fixture
def path(tmp_path):
    return tmp_path / "q.csv"


def write_best(path, model):
    q = tabular.solve(model).q
    runs.write_q(path, model, q)
    return pytest.approx(q, abs=2e-4)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("machine", ["client", "full"])
def test_a_file_saved_again_reads_the_same(path, machine, way):
    expected = write_best(path, tcp.model(machine))
    save_again(path, way)
    assert runs.read_q(path, tcp.model(machine)) == expected


@pytest.mark.parametrize("machine", ["client", "simplified"])
@pytest.mark.parametrize("suffix", ["_{}", "_index"])
def test_the_original_tools_names_match_in_any_order(path, machine, suffix):
    model = tcp.model(machine)
    expected = write_best(path, model)
    header, *rows = rows_of(path)
    rows = [[row[0] + suffix.format(number), *row[1:]] for number, row in enumerate(rows)]
    path.write_text("\n".join("\t".join([row[0], *row[:0:-1]]) for row in [header, *sorted(rows)]))
    assert runs.read_q(path, model) == expected


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("place", [0, 1, 2])
def test_the_states_may_stand_in_any_column(path, delimiter, place):
    expected = write_best(path, own_models.CORRIDOR)
    path.write_text("\n".join(delimiter.join(row[place:] + row[:place]) for row in rows_of(path)))
    assert runs.read_q(path, own_models.CORRIDOR) == expected


@pytest.mark.parametrize("place", [0, 1, 3, 6])
def test_a_column_of_the_users_is_left_out_with_a_warning(path, place):
    expected = write_best(path, tcp.model())
    rows = [[*row[:place], f"{line}" if line else "best", *row[place:]] for line, row in enumerate(rows_of(path))]
    path.write_text("\n".join(map(",".join, rows)))
    with pytest.warns(UserWarning, match="no actions of tcp: 'best'"):
        assert runs.read_q(path, tcp.model()) == expected


def test_an_illegal_action_is_an_empty_cell(path):
    expected = write_best(path, own_models.CORRIDOR)
    assert rows_of(path)[1][:2] == ["0", ""]
    q = runs.read_q(path, own_models.CORRIDOR)
    assert q == expected
    assert q[0, 0] == -np.inf


@pytest.mark.parametrize("way", ["bom", "utf16_tabs", "upper_case"])
def test_names_stay_text_and_read_back(path, way):
    model = own_models.MACHINE.model()
    expected = write_best(path, model)
    header, *rows = rows_of(path)
    assert all(cell[0] == "'" or cell[0].isalpha() for cell in header + [row[0] for row in rows])
    save_again(path, way)
    assert runs.read_q(path, model) == expected


@pytest.mark.parametrize("names", [["a", "a", "a_0", ""], ["a", "A", "a ", "'a"], ["a", "a_0", "a_1", "a_index"]])
def test_names_that_look_alike_are_kept_apart(path, names):
    model = own_models.corridor(row_names=names)
    expected = write_best(path, model)
    assert runs.read_q(path, model) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("92.0641", "nan", "line 3: the value of 'SYN' must be a finite number, not 'nan'"),
        ("92.0641", "", "line 3: the value of 'SYN' must be a finite number, not empty"),
        ("92.0641", "9.206.41", "line 3: the value of 'SYN' must be a finite number"),
        ("92.0641", "1e99", "line 3: .* too large for float32"),
        ("92.0641", "92,0641", "line 3: there are 7 cells, but the header has 6"),
        ("\nFIN_wait,", "\nFIN_wait_1,", "line 12: tcp has no state 'FIN_wait_1'"),
        ("\nclosing,", "\nstart,", "line 17: the state 'start' was already given on line 3"),
        (",FIN\n", ",RST\n", "line 1: tcp has no action 'RST'"),
        (",FIN\n", "\n", "line 1: the actions end here, without tcp's 'FIN'"),
        (",FIN\n", ",FIN,syn\n", "line 1: the action 'syn' was already given"),
        ("Q,", "", "is not a Q file"),
    ],
)
def test_damage_is_named_with_its_line(path, old, new, message):
    write_best(path, tcp.model())
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=rf"q\.csv,? {message}"):
        runs.read_q(path, tcp.model())


def test_a_file_cut_short_is_refused(path):
    write_best(path, tcp.model())
    path.write_text("\n".join(path.read_text().splitlines()[:-2]))
    with pytest.raises(ValueError, match=r"line 15: .* without tcp's 'FIN_wait_rcvd_FIN' and 1 more"):
        runs.read_q(path, tcp.model())


@pytest.mark.parametrize("lost", range(1, 7))
def test_a_file_cut_inside_its_last_number_is_refused(path, lost):
    path.write_text("Q,left,right\n3,0.0000,0.0000\n0,,1.0000\n1,2.0000,3.0000\n2,4.0000,85.6587"[:-lost])
    with pytest.raises(ValueError, match="line 5: the file seems to be cut short"):
        runs.read_q(path, own_models.CORRIDOR)


def test_a_last_number_with_fewer_decimals_reads_once_its_line_is_ended(path):
    model = own_models.corridor()
    path.write_text("Q,left,right\n3,0.0000,0.0000\n0,,1.0000\n1,2.0000,3.0000\n2,4.0000,5\n")
    assert runs.read_q(path, model)[2].tolist() == [4, 5]


@pytest.mark.parametrize("way", ["bom", "upper_case"])
def test_the_value_of_paying_for_ever_reads_as_a_very_low_one(path, way):
    model = own_models.trap().model()
    runs.write_q(path, model, tabular.solve(model, 1).q)
    save_again(path, way)
    q = runs.read_q(path, model)
    assert q[:2] == pytest.approx(np.array([[-1e30, 5], [-1e30, -1e30]]))
    assert tabular.greedy_policy(model, q)[0].tolist() == [0, 1]


@pytest.mark.parametrize(("other", "value"), [("0,5", 1.25), ("0.5", 1250), ("5", None)])
def test_the_other_numbers_settle_what_a_comma_means(path, other, value):
    path.write_text(f"Q;left;right\n0;;1,250\n1;{other};0\n2;0;0\n3;0;0\n")
    if value is None:
        with pytest.raises(ValueError, match=r"line 2: .* could be 1250 or 1\.25"):
            runs.read_q(path, own_models.CORRIDOR)
    else:
        assert runs.read_q(path, own_models.CORRIDOR)[0, 1] == value


def test_a_file_past_the_limit_is_refused(path):
    with path.open("wb") as file:
        file.truncate(sheet.MOST_BYTES + 1)
    with pytest.raises(ValueError, match="over 256 MB"):
        runs.read_q(path, tcp.model())
