import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from fastenv import batch, games, mcts, plots

NAMES = [f"square ${number}^{{$" for number in range(9)]


@pytest.fixture(scope="module")
def found():
    model = games.tic_tac_toe().plain()
    return mcts.search(model, batch.reset(model, 1), simulations=300, seed=0, keep_trees=True)


def boxes(figure):
    return [text for text in figure.axes[0].texts if text.get_bbox_patch()]


def test_the_most_visited_actions_are_shown_with_visits_and_q(found):
    *children, root = boxes(plots.search_tree(found.trees[0], NAMES, max_depth=1, max_children=3))
    assert root.get_text().endswith("+6 not shown")
    actions = [NAMES.index(box.get_text().splitlines()[0]) for box in children]
    assert found.visits[0, actions].tolist() == sorted(found.visits[0], reverse=True)[:3]
    for action, box in zip(actions, children, strict=True):
        _, visits, _, q = box.get_text().splitlines()[1].split()
        assert (int(visits), float(q)) == (found.visits[0, action], pytest.approx(found.q[0, action], rel=0.01))


@pytest.mark.parametrize("count", [1, 24, 60])
def test_boxes_lie_apart_and_inside_the_figure(found, count):
    figure = plots.search_tree(found.trees[0], [name * 9 for name in NAMES], max_nodes=count)
    FigureCanvasAgg(figure).draw()
    extents = [box.get_bbox_patch().get_window_extent() for box in boxes(figure)]
    assert len(extents) == count
    assert all(figure.bbox.contains(*corner) for extent in extents for corner in extent.corners())
    assert not any(first.overlaps(second) for first, second in itertools.combinations(extents, 2))


def test_bad_arguments_are_named(found):
    with pytest.raises(TypeError, match="keep_trees=True"):
        plots.search_tree(found, NAMES)
    with pytest.raises(ValueError, match="there are 1 action_names"):
        plots.search_tree(found.trees[0], ["only"])
    with pytest.raises(ValueError, match="max_nodes"):
        plots.search_tree(found.trees[0], max_nodes=0)
