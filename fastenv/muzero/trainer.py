"""The loop that both algorithms share: a round of self-play, some reanalysis, and some updates."""

import contextlib
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastenv import mcts
from fastenv.backend.threads import deferred_interrupt
from fastenv.muzero import checkpoint
from fastenv.muzero.agent import Agent
from fastenv.muzero.learner import Learner
from fastenv.muzero.metrics import Metrics
from fastenv.muzero.migration import migrated
from fastenv.muzero.replay import Positions, Replay
from fastenv.muzero.self_play import SelfPlay, search_value
from fastenv.muzero.targets import CUT, ENDS

_MOST_SAVED_REPLAY = 2**26  # bytes
_REANALYSED_TOGETHER = 256
_LEAST_BATCHES = 4  # in the replay, before learning starts


class Trainer:
    """The shares of the three kinds of work follow from counts and not from times, so a seed repeats its run."""

    def __init__(self, agent: Agent, envs: Any) -> None:
        self.agent, self.counts, self.budget = agent, agent.record.counts, agent.record.budget
        self._chance = np.random.default_rng([agent.record.seed, self.counts.steps])
        self._games = SelfPlay(envs, agent.settings, agent.frames, self._chance)
        self._replay = Replay(agent.settings, self._games.positions)
        self._learner = Learner(agent.predictor, agent.settings)
        self._owed_samples = self._owed_searches = 0.0
        self._episodes, self._losses, self._warned = np.zeros(3), np.zeros(4), False  # each a count, then sums
        agent.search_from(self._games.positions, 0, noisy=True, simulations=1)  # compiles before the clock starts

    def work(self) -> Iterator[None]:
        """Yields after each short piece, until the budget is spent. The caller's time is not counted."""
        counts, stopwatch, pieces = self.counts, self.agent.predictor.stopwatch, self._pieces()
        while counts.seconds < (self.budget.seconds or np.inf):
            started, in_networks = time.perf_counter(), stopwatch.seconds
            goes_on = next(pieces, False)
            counts.seconds += time.perf_counter() - started
            counts.network_seconds += stopwatch.seconds - in_networks
            if not goes_on:
                return
            yield

    def report(self) -> Metrics:
        counts, settings = self.counts, self.agent.settings
        (mean_return, mean_length), (policy, value, reward) = _means(self._episodes), _means(self._losses)
        metrics = Metrics(
            counts.seconds,
            counts.steps,
            counts.episodes,
            counts.updates,
            mean_return,
            mean_length,
            None if policy is None else policy + settings.value_weight * value + reward,
            policy,
            value,
            reward if settings.learns_dynamics else None,
            counts.network_seconds / (counts.seconds or 1),
        )
        self._episodes[:], self._losses[:] = 0, 0
        self.agent.record.metrics.append(metrics)
        return metrics

    def save(self, folder: Path) -> None:
        groups = {"optimiser": self._learner.optimiser.moments(), "replay": self._replay.newest(_MOST_SAVED_REPLAY)}
        arrays = {f"{group}/{name}": array for group in groups for name, array in groups[group].items()}
        self.agent.write(folder, training=arrays)

    def restore(self, folder: Path) -> None:
        """From a run's checkpoint. One that an agent saved has only the networks."""
        if "training" not in self.agent.record.digests:
            return
        groups: dict[str, checkpoint.Arrays] = {"optimiser": {}, "replay": {}}
        arrays = checkpoint.read_part(folder, self.agent.record, "training")
        with checkpoint.damage_in(folder / checkpoint.FILE):
            for key, array in arrays.items():
                group, _, name = key.partition("/")
                groups[group][name] = array
            self._replay.restore(migrated(groups["replay"], self.agent.record.version, self.agent.model))
        self._learner.optimiser.restore(groups["optimiser"])

    def _pieces(self) -> Iterator[bool]:
        settings, lanes, steps = self.agent.settings, self._replay.lanes, self.budget.steps or np.inf
        least = min(_LEAST_BATCHES * settings.batch_size, self._replay.capacity, steps / 2)
        while self.counts.steps + lanes <= steps:
            self._play()
            yield True
            if len(self._replay) < least:
                continue
            self._owed_searches += settings.reanalyse * lanes
            self._owed_samples += settings.reuse * lanes
            while self._owed_searches >= _REANALYSED_TOGETHER:
                self._reanalyse()
                yield True
            while self._owed_samples >= settings.batch_size:
                with _uninterrupted():
                    self._update()
                yield True

    def _search(self, positions: Positions) -> mcts.Found:
        return self.agent.search_from(positions, int(self._chance.integers(2**63)), noisy=True)

    def _play(self) -> None:
        with _uninterrupted():
            self.agent.predictor.fit(self._games.positions.frames[:, -1])
        record, returns, lengths = self._games.play(self._search(self._games.positions))
        with _uninterrupted():
            self._replay.add(record)
            self.counts.steps += self._replay.lanes
        self.counts.episodes += int(np.count_nonzero((record["sequel"] == ENDS) | (record["sequel"] == CUT)))
        self._episodes += len(returns), returns.sum(), lengths.sum()

    def _reanalyse(self) -> None:
        slots, positions = self._replay.stalest(_REANALYSED_TOGETHER)
        found = self._search(positions)
        self._replay.revise(slots, found.policy, search_value(found))
        self._owed_searches -= len(slots)

    def _update(self) -> None:
        settings = self.agent.settings
        batch = self._replay.sample(settings.batch_size, self._chance)
        if not self._warned and (largest := abs(batch.targets.value).max()) > settings.value_limit:
            self._warned = True
            warnings.warn(
                f"a return of {largest:.3g} is learned as {settings.value_limit:g}: raise value_limit",
                RuntimeWarning,
                stacklevel=1,
            )
        losses, errors = self._learner.update(batch, self.counts.updates, self.budget.spent(self.counts))
        self._replay.prioritise(batch.slots, errors)
        self.counts.updates += 1
        self._owed_samples -= settings.batch_size
        self._losses += 1, *losses


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C saves the run, so it must wait while the replay or the weights are half changed."""
    with deferred_interrupt() as interrupt:
        yield
    if interrupt.since:
        raise KeyboardInterrupt


def _means(sums: Any) -> list[Any]:
    return [float(total / sums[0]) if sums[0] else None for total in sums[1:]]
