"""Training on a GPU. Each agent is a thread, which runs the CPU kernel's stages on a pool of one lane.

The pool lives in registers. A small table is held in shared memory for the length of a launch, with the threads'
cells side by side, so that no two of them wait for the same bank. Traces are side by side too, and coalesce.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import Constant
from fastenv.backend.simd import span
from fastenv.backend.threads import Interrupt, budgets
from fastenv.cuda import block, memory
from fastenv.cuda.block import Tally
from fastenv.cuda.launch import BLOCK, Kernel, Report
from fastenv.model.rules import copy_row
from fastenv.tables import Tabulation
from fastenv.tables.on_gpu import shared_bytes, staged
from fastenv.tables.sampler import merged
from fastenv.tabular import kernel, seating, traces, updates
from fastenv.tabular.agents import GRACE_SECONDS, ROUND_SECONDS, Agents
from fastenv.tabular.pool import Job, has_ended, make_pools
from fastenv.tabular.settings import Settings
from fastenv.tabular.traces import Traces

_FIRST_TICKS, _SECONDS = 64, 0.1
# What there is to an episode that the end of a launch cuts in two.
_PAUSED = np.dtype([("clock", np.uint32), ("source", np.uint32), ("earned", np.float64)], align=True)


class _Layout(NamedTuple):
    sampler_fits: int  # constants
    tables_fit: int
    tables_start: int  # in shared memory
    pools: NDArray[np.void]  # empty: it gives the dtype
    paused: NDArray[np.void]  # (agents,)


class _Own(NamedTuple):
    """A thread's part of a job."""

    sampler: Any
    tally: Any
    traces: Traces


class GpuTraining(Agents):
    def __init__(self, table: Tabulation, settings: Settings, q: NDArray[Any], watch: int | None) -> None:
        super().__init__(settings, table.legal.shape, watch, 0, dense=False)
        agents, sampler, self.report = settings.agents, merged(table.transitions), Report()
        job = self.job(self.method_of(1, None), sampler, table.reset_source, range(agents), 0, 0)
        outputs = job.q.nbytes + job.returns.nbytes + job.lengths.nbytes + self.learners.nbytes
        size = outputs + agents * (8 * self.most_traces + 8 + _PAUSED.itemsize) + sampler.outcomes.nbytes
        memory.require_memory(size, f"{agents:,} agents and their history", "train fewer, or raise record_every")
        side_by_side = self.most_traces, agents
        on_gpu: dict[str, Any] = {
            "q": memory.zeros(job.q.shape, np.float32),
            "returns": memory.zeros(job.returns.shape, job.returns.dtype),
            "lengths": memory.zeros(job.lengths.shape, job.lengths.dtype),
            "tally": memory.zeros(1, job.tally.dtype),
            "traces": (
                memory.empty(side_by_side, np.float32),
                memory.empty(side_by_side, np.uint32),
                memory.zeros(agents, np.int64),
            ),
        }
        if q.any():
            on_gpu["q"].write(np.broadcast_to(q, self.q.shape))
        self.on_gpu: Any = memory.upload(job._replace(**on_gpu))
        start, each = shared_bytes(sampler), 4 * self.stride
        fitting = [size for size in (BLOCK, BLOCK // 2, BLOCK // 4) if start + size * each <= block.SHARED_BYTES]
        self.block_size, self.room = (fitting[0], start + fitting[0] * each) if fitting else (BLOCK, start)
        pools = memory.upload(make_pools(0, self.shape[1], 0, lanes=1))
        paused: Any = memory.zeros(agents, _PAUSED)
        self.layout = _Layout(Constant(start > 0), Constant(bool(fitting)), start, pools, paused)
        self.kernel = Kernel(_learn, self.report, self.on_gpu, self.layout, 0)

    def run_independent(self, report: Callable[[float], None], interrupt: Interrupt) -> None:
        """In rounds of whole episodes, as on the CPU."""
        settings, job, done = self.settings, self.on_gpu, 0
        ticks = _FIRST_TICKS
        for budget in budgets(1, ROUND_SECONDS):
            until = min(done + budget, settings.episodes)
            ticks = self._round(job._replace(until=until), (until - done) * settings.agents, ticks, report, interrupt)
            if (done := until) == settings.episodes or interrupt.waited():
                break
        job.q.read(self.q)
        for name in ("returns", "lengths", "learners", "watched_traces"):
            getattr(job, name).read(getattr(self, name))

    def _round(self, job: Any, left: int, ticks: int, report: Callable[[float], None], interrupt: Interrupt) -> int:
        """Returns the ticks of its last launch. That one ends early, so its time says nothing of how many more fit."""
        for budget in self.bounded(budgets(ticks, _SECONDS)):
            self.kernel.launch(
                self.settings.agents, job, self.layout, budget, block_size=self.block_size, shared_bytes=self.room
            )
            news = self.report.read()
            self.steps.append(news.steps)
            if self.watch is not None:
                self.logged.append(job.log.read()[: job.tally.read()[0]["logged"]].copy())
                job.tally.clear()
            report(news.done)
            if not (left := left - news.done) or interrupt.waited(GRACE_SECONDS):
                break
        return budget


def _learn(report: Tally, whole: Any, layout: _Layout, ticks: int) -> None:
    sampler, agent, cells = staged(whole.sampler, layout.sampler_fits), block.thread_number(), whole.stride
    if agent >= len(whole.learners):
        return
    strength, cell, listed = whole.traces
    own = Traces(0, len(cell), strength[:, agent], cell[:, agent], listed[agent:])
    job = block.replaced(whole, _Own(sampler, whole.tally[0], own))
    stored = job.q[agent * cells : (agent + 1) * cells]
    table = stored
    if layout.tables_fit:
        table = block.shared(layout.tables_start, (cells, block.block_size()), stored)[:, block.lane_number()]
        copy_row(stored, table)
    _go_on(report, job, block.private(layout.pools), layout.paused[agent], table, ticks)
    if layout.tables_fit:
        copy_row(table, stored)


def _go_on(report: Tally, job: Job, pool: Any, paused: Any, table: NDArray[np.float32], ticks: int) -> None:
    agent, steps = block.thread_number(), 0
    seating.seat(job, pool, 0, agent)
    pool.table[0], pool.clock[0], pool.earned[0] = 0, paused["clock"], paused["earned"]
    pool.source[0] = paused["source"] if paused["clock"] else job.reset_source
    while ticks and pool.episode[0] != job.until and not (pool.watched and job.tally.logged == len(job.log)):
        _tick(job, pool, table)
        if pool.clock[0] == 0:
            steps += seating.end_episode(job, pool, 0)
        ticks -= 1
    paused["clock"], paused["source"], paused["earned"] = pool.clock[0], pool.source[0], pool.earned[0]
    block.count(report, pool.episode[0] - job.learners[agent]["episodes"], steps)
    job.learners[agent]["episodes"] = pool.episode[0]


def _tick(job: Job, pool: Any, table: NDArray[np.float32]) -> None:
    algorithm, at = job.method.algorithm, span(0, 1)
    kernel.step_span(job, pool, at)
    _read_row(pool, table)
    if algorithm.chooses_first:
        kernel.choose_in_span(pool, at)
    if pool.source[0] != job.reset_source:
        pool.target[at] = updates.target_of(job, pool, at)
        if algorithm.has_traces:
            pool.decay[at] = updates.trace_decay_of(job, pool, at)
        updates.update_lane(job, pool, 0, 0, table)
    if not algorithm.chooses_first:
        _read_row(pool, table)
        kernel.choose_in_span(pool, at)
    if pool.watched:
        kernel.log_step(job, pool, 0)
        if algorithm.has_traces and has_ended(job, pool, 0):
            traces.move_out(job.traces, 0, job.watched_traces)
    kernel.move_span_on(job, pool, at)


def _read_row(pool: Any, table: NDArray[np.float32]) -> None:
    for action in range(len(pool.values)):
        pool.values[action, 0] = table[np.uint32(pool.row[0] + action)]
