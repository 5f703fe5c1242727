import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from fastenv import runs, tabular, tcp
from fastenv.runs import cells
from fastenv.runs.sheet import Sheet
from tests.runs.spreadsheets import rows_of


@given(arrays.arrays(st.sampled_from([np.float32, np.float64, np.int32, np.uint64]), arrays.array_shapes(max_dims=2)))
def test_numbers_are_formatted_as_one_by_one(numbers):
    found = cells.formatted(numbers[::-1], repr if numbers.dtype != np.float32 else str)
    expected = [str(each) if numbers.dtype == np.float32 else repr(each.item()) for each in numbers[::-1].flat]
    assert (found.shape, found.ravel().tolist()) == (numbers.shape, expected)


@pytest.mark.parametrize("reward", [200, 0.1])
def test_files_written_in_many_blocks_hold_every_line(train, monkeypatch, reward):
    monkeypatch.setattr(cells, "_CELLS_AT_ONCE", 17)
    files = train(changes={"close_reward": reward}, first_episode=98).files
    model = tcp.model("client", close_reward=reward)
    run = tabular.train(model, "sarsa", agents=8, episodes=30, seed=5, first_episode=98, watch=0)
    log, states, actions = run.log, model.row_names, model.action_names
    assert files.log.read_text().splitlines() == [
        f"episode={98 + episode} state={states[row]} action={actions[action]} next_state={states[to]} "
        f"reward={str(paid).removesuffix('.0')}"
        for episode, row, action, to, paid in zip(
            log.episode, log.row, log.action, log.next_row, log.reward, strict=True
        )
    ]
    columns = range(98, 128), run.returns[0], run.returns[0].cumsum(dtype=float), run.lengths[0]
    expected = [[str(each).removesuffix(".0") for each in row] for row in zip(*columns, strict=True)]
    assert rows_of(files.episodes("sarsa"))[1:] == expected
    assert runs.read_q(files.q, model) == pytest.approx(run.q[0], abs=1e-4)


@example(texts=["1,250", "0.5"], delimiter=";")
@example(texts=["-1.250", "0,5", "0.125", "1000.125"], delimiter=";")
@example(texts=["1.250"], delimiter=",")
@given(
    texts=st.lists(st.from_regex(r"-?[0-9]{1,4}([.,][0-9]{1,4})?", fullmatch=True), max_size=4),
    delimiter=st.sampled_from(",;"),
)
def test_a_column_reads_as_its_cells_do(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "column.csv"
    path.write_text("".join(f'Q{delimiter}"{text}"\n' for text in ["value", *texts]))
    sheet = Sheet.read(path, "a file", ["Q"])
    try:
        expected = [float(sheet.number(row, 1, "it")) for row in sheet.rows()[1:]]
    except ValueError:
        with pytest.raises(ValueError, match="could be"):
            sheet.numbers(sheet.body(), 1, "it")
    else:
        assert sheet.numbers(sheet.body(), 1, "it").tolist() == expected
