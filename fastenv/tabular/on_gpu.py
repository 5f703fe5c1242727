"""Training on a GPU. Each agent is a thread, which runs `alone.go_on`.

A small table is held in shared memory for the length of a launch, with the threads' cells side by side, so that
no two of them wait for the same bank. Traces are side by side too, and coalesce.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import Constant
from fastenv.backend.registers import private
from fastenv.backend.threads import Interrupt, budgets
from fastenv.cuda import block, memory
from fastenv.cuda.block import Tally
from fastenv.cuda.launch import BLOCK, Kernel, Report
from fastenv.model.rules import copy_row
from fastenv.tables import Tabulation
from fastenv.tables.on_gpu import shared_bytes, staged
from fastenv.tabular import alone
from fastenv.tabular.agents import GRACE_SECONDS, ROUND_SECONDS, Agents
from fastenv.tabular.pool import make_pools
from fastenv.tabular.settings import Settings
from fastenv.tabular.traces import Traces
from fastenv.tabular.watching import Watch

_FIRST_TICKS, _SECONDS = 64, 0.1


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
    def __init__(self, table: Tabulation, settings: Settings, q: NDArray[Any], watch: Watch | None) -> None:
        super().__init__(settings, table.legal.shape, watch, 0, dense=False)
        agents, sampler, self.report = settings.agents, table.scalar_sampler, Report()
        job = self.job(self.method_of(1, None), sampler, table.reset_source, range(agents), 0, 0)
        outputs = job.q.nbytes + job.returns.nbytes + job.lengths.nbytes + self.learners.nbytes
        size = outputs + agents * (8 * self.most_traces + 8 + alone.PAUSED.itemsize) + sampler.outcomes.nbytes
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
        paused: Any = memory.zeros(agents, alone.PAUSED)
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
        for budget in budgets(ticks, _SECONDS, self.most_ticks):
            self.kernel.launch(
                self.settings.agents, job, self.layout, budget, block_size=self.block_size, shared_bytes=self.room
            )
            news = self.report.read()
            self.steps.append(news.steps)
            if self.watch is not None:
                self.watch.keep(job.log.read()[: job.tally.read()[0]["logged"]])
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
    episodes, steps = alone.go_on(job, private(layout.pools), agent, layout.paused[agent], table, ticks)
    block.count(report, episodes, steps)
    if layout.tables_fit:
        copy_row(table, stored)
