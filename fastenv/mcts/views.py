"""Two ways to lay edges over SIMD lanes, so that each selection rule is written once.

Along a node, the lanes are its edges, and a total over them is a reduction. That suits one tree. Across
nodes, each lane is a node and a loop runs over the edges, with no reductions. That suits many trees.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastenv.backend import Constant
from fastenv.backend.simd import WIDTH, Lanes, convert, load_rows, records, span, where
from fastenv.backend.simd.across import first_true, lane_max, lane_min, lane_numbers, lane_sum, repeated, span_from
from fastenv.mcts.forest import Forest, cell, node_at

BUNDLE = 2 * WIDTH  # nodes side by side
_INFINITY = np.float32(np.inf)


class View(NamedTuple):
    """A rule sees a `node`, which is a node's record or a bundle's. Its edges come in `steps` vectors."""

    width: int
    one_step: int
    actions: int
    steps: Callable[..., int]  # (view, node)
    edge_numbers: Callable[..., Lanes]  # (view, step)
    cells: Callable[..., Lanes]  # (view, forest, node, field, step), with garbage past the last edge
    lanes: Callable[..., Lanes]  # (view, a field of the node)
    highest: Callable[..., Lanes]  # (view, lanes): over the edges, in each lane that belongs to the node
    lowest: Callable[..., Lanes]
    total: Callable[..., Lanes]
    winner: Callable[..., Any]  # (view, best scores, their edges)


def present(view: View, node: Any, step: int) -> Lanes:
    return view.edge_numbers(view, step) < view.lanes(view, node["edges"])


def read(view: View, forest: Forest, node: Any, field: int, step: int) -> Lanes:
    """With zeros past the last edge."""
    return where(present(view, node, step), view.cells(view, forest, node, field, step), 0)


def filled(view: View, value: Any) -> Lanes:
    return repeated(np.float32(value), view.width)


@functools.cache
def along_a_node(actions: int) -> View:
    """The width depends on the number of actions alone, so sums round alike on every processor."""
    sizes = Constant(8 if actions <= 8 else 16), Constant(actions <= 16), actions
    return View(*sizes, _vectors, _edges_in_vector, _vector_of, _repeated, _highest, _lowest, _total, _first_best)


def place(view: View, node: Any, field: int, step: int) -> Lanes:
    """Of a vector along a node."""
    return span_from(cell(node, field, step * view.width), view.width)


def _vectors(view: View, node: Any) -> int:
    return 1 if view.one_step else (node["edges"] + view.width - 1) // view.width


def _edges_in_vector(view: View, step: int) -> Lanes:
    return lane_numbers(view.width) + step * view.width


def _vector_of(view: View, forest: Forest, node: Any, field: int, step: int) -> Lanes:
    return forest.reals[place(view, node, field, step)]


def _repeated(view: View, value: Any) -> Lanes:
    return repeated(value, view.width)


def _highest(view: View, values: Lanes) -> Lanes:
    return repeated(lane_max(values), view.width)


def _lowest(view: View, values: Lanes) -> Lanes:
    return repeated(lane_min(values), view.width)


def _total(view: View, values: Lanes) -> Lanes:
    return repeated(lane_sum(values), view.width)


def _first_best(view: View, scores: Lanes, edges: Lanes) -> int:
    best = scores == lane_max(scores)
    return first_true(best) if view.one_step else np.int64(lane_min(where(best, convert(edges, np.float32), 2.0**30)))  # type: ignore[return-value]


def across_nodes(actions: int) -> View:
    sizes = Constant(BUNDLE), Constant(0), Constant(actions)
    return View(*sizes, _most_edges, _one_edge, _column_of, _loaded, _as_it_is, _as_it_is, _as_it_is, _best_edges)


def make_bundle(actions: int) -> Any:
    """In an array of one, which a kernel takes far faster than a record."""
    words, reals = (np.int32, BUNDLE), (np.float32, BUNDLE)
    return records(
        1,
        first=words,
        edges=words,
        visits=words,
        value=reals,
        estimate=reals,
        weight=reals,  # of the rule, for the node's visits
        choice=words,
        starts=(np.uint32, BUNDLE),
        most_edges=np.int64,
        **dict.fromkeys(("tries", "q", "prior", "logit"), (np.float32, (actions, BUNDLE))),
    )


def put_in_bundle(bundle: Any, lane: int, forest: Forest, number: int) -> None:
    node = node_at(forest, number)
    bundle.first[lane], bundle.edges[lane], bundle.visits[lane] = node["first"], node["edges"], node["visits"]
    bundle.value[lane], bundle.estimate[lane] = node["value"], node["estimate"]


def load_bundle(bundle: Any, forest: Forest, fields: int) -> None:
    """The first so many fields of the nodes' edges. This reads up to `actions` cells past a node's block."""
    at = span(0, BUNDLE)
    bundle.most_edges = lane_max(convert(bundle.edges[at], np.float32))
    for field in range(fields):
        bundle.starts[at] = bundle.first[at] + bundle.edges[at] * field
        load_rows(forest.reals, bundle.starts, at, (bundle.tries, bundle.q, bundle.prior, bundle.logit)[field])


def _most_edges(view: View, bundle: Any) -> int:
    return bundle.most_edges


def _one_edge(view: View, step: int) -> Lanes:
    return repeated(np.int32(step), BUNDLE)


def _column_of(view: View, forest: Forest, bundle: Any, field: int, step: int) -> Lanes:
    return (bundle.tries, bundle.q, bundle.prior, bundle.logit)[field][np.uint32(step)][span(0, BUNDLE)]


def _loaded(view: View, field: Any) -> Lanes:
    return field[span(0, BUNDLE)]


def _as_it_is(view: View, values: Lanes) -> Lanes:
    return values


def _best_edges(view: View, scores: Lanes, edges: Lanes) -> Lanes:
    return edges
