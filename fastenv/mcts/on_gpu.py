"""Searching on a GPU. Each thread runs the CPU's own loop, over one tree in a forest of its own."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend.registers import private
from fastenv.backend.threads import budgets
from fastenv.cuda import block, memory
from fastenv.cuda.launch import Kernel, Report, rules_on_gpu
from fastenv.mcts.forest import FIELDS, MOST_CELLS, NODE, SLACK, Forest
from fastenv.mcts.results import Node, Summary
from fastenv.mcts.simulation import Job, share_of, with_rollouts
from fastenv.model import Model
from fastenv.model import rules as contract
from fastenv.model.rules import Rules

_BLOCK = 32  # small, so that a few thousand trees spread over all the multiprocessors
_MOST_AT_ONCE = 2**18  # more trees than any GPU runs together


class _Own(NamedTuple):
    """A thread's part of a job."""

    trees: NDArray[np.void]
    states: NDArray[Any]
    gumbel: NDArray[np.float32]
    summary: Summary
    scratch: Any


def search(model: Model, job: Job, keep_trees: bool, progress: Callable[[float], None]) -> list[Node] | None:
    """Fill in the job's summary, in waves of as many trees as the GPU has room for."""
    roots, rules, report, trees = len(job.trees), rules_on_gpu(model), Report(), []
    forests = _forests(model, job, keep_trees)
    scratches = memory.empty(0, job.scratch.dtype)
    for first in range(0, roots, forests.used.shape[0]):
        share = share_of(job, slice(first, first + forests.used.shape[0]), scratches)
        wave, count = memory.upload(share._replace(recycles=False)), len(share.trees)
        kernel, left = (
            Kernel(_search, report, rules, wave, forests, 0, subject=model.name),
            count * (job.simulations + 1),
        )
        forests.used.clear()  # type: ignore[attr-defined]
        for budget in budgets(1, 0.1):
            kernel.launch(count, rules, wave, forests, budget, block_size=_BLOCK)
            news = report.read()
            if news.fault:
                raise contract.fault_error(model, news.fault, f"in the search from root {first + news.thread}")
            progress(news.done * job.simulations / (job.simulations + 1))
            if not (left := left - news.done):
                break
        for array, target in zip(wave.summary, share.summary, strict=True):
            array.read(target)
        if keep_trees:
            trees += _trees(forests, count)
    return trees if keep_trees else None


def _forests(model: Model, job: Job, keep_trees: bool) -> Forest:
    """One in each row. They cannot grow, so every node has room for every action."""
    roots, nodes = len(job.trees), job.simulations + 2
    cells = FIELDS * model.num_actions * nodes + SLACK
    each = nodes * (NODE.itemsize + job.states.itemsize * model.state_width) + 4 * cells
    what, advice = f"a tree of {nodes:,} nodes with {model.num_actions:,} actions", "search with fewer simulations"
    if cells > MOST_CELLS:
        raise MemoryError(f"{what} would take {each / 1e9:,.1f} GB on a GPU, more than a tree can address: {advice}")
    checks.require_memory(keep_trees * roots * each, f"keeping {roots:,} trees", "search fewer roots at a time")
    each += sum(array[:1].nbytes for array in (*job.summary, job.trees, job.states, job.gumbel)) * 2
    memory.require_memory(each, what, advice)
    most = max(1, int(min(roots, _MOST_AT_ONCE, 0.9 * memory.free_bytes() / each)))
    count = -(-roots // max(1, -(-roots // most))) or 1  # waves of one size
    reals = memory.empty((count, cells), np.float32)
    arrays: Any = (
        memory.empty((count, nodes), NODE),
        memory.empty((count, nodes, model.state_width), model.state_dtype),
        reals,
        dataclasses.replace(reals, dtype=np.dtype(np.int32)),
        memory.empty((count, 2), np.int64),
    )
    return Forest(*arrays)


def _trees(forests: Any, count: int) -> list[Node]:
    nodes, states, reals, used = (
        array.read() for array in (forests.nodes, forests.states, forests.reals, forests.used)
    )
    cells = reals.view(np.int32)
    return [Node.of(Forest(nodes[n], states[n], reals[n], cells[n], used[n]), 0) for n in range(count)]


def _search(report: NDArray[np.int64], rules: Rules, job: Job, forests: Any, budget: int) -> None:
    n = block.thread_number()
    if n >= len(job.trees):
        return
    whole, own = job.summary, slice(n, n + 1)
    summary = Summary(whole.visits[own], whole.q[own], whole.policy[own], whole.value[own], whole.line[own])
    one = block.replaced(job, _Own(job.trees[own], job.states[own], job.gumbel[own], summary, private(job.scratch)))
    forest = Forest(forests.nodes[n], forests.states[n], forests.reals[n], forests.integers[n], forests.used[n])
    before = job.trees[n]["done"]
    block.note_fault(report, with_rollouts(rules, one, forest, budget))
    block.count(report, job.trees[n]["done"] - before, 0)
