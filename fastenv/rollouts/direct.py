"""Rollouts that run the model's own rules: binding their kernel, and naming its faults."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.kernel import Kernel, as_plain_python
from fastenv.backend.models import warn_of_plain_python
from fastenv.backend.threads import Task, budgets
from fastenv.model import Model
from fastenv.model import rules as contract
from fastenv.rollouts import choosing
from fastenv.rollouts.results import Share
from fastenv.rollouts.walking import MOST_WALKS, NOT_REPEATED, make_tally, play_together, walk_fields

_MOST_BYTES = 2**13  # of a thread's walks


class DirectPlayer:
    def __init__(self, model: Model, policy: Any = None, arguments: tuple[Any, ...] = ()) -> None:
        self.model, self.arguments = model, arguments
        self.policy: Any = None if policy is None else choosing.snapshot_of(policy, arguments)
        self._walk = np.dtype(list(walk_fields(model).items()), align=True)
        self._kernels: dict[int, Kernel] = {}  # with and without recording
        self._compiled = True

    def share_size(self, episodes: int, threads: int) -> int:
        """A share costs as much to set up as thousands of quick steps, so there are just enough to balance the load."""
        return min(2**24, max(32, -(-episodes // (8 * threads - 7))))

    def play(self, share: Share) -> Task:
        """Called by one thread at a time. The tasks then run together."""
        walks = np.zeros(max(1, min(MOST_WALKS, _MOST_BYTES // self._walk.itemsize)), self._walk)
        tally = make_tally()
        if share.recording not in self._kernels:
            self._kernels[share.recording] = self._bind(share, walks, tally, 0)
        # In plain Python, a debugger follows one episode after another.
        return self._run(self._kernels[share.recording], share, walks if self._compiled else walks[:1], tally)

    def error(self, fault: int, first_episode: int, walk: Any, mask: NDArray[np.int8]) -> ValueError:
        where = f"episode {first_episode + walk['episode']}, step {walk['step']}"
        if fault == choosing.BAD_ACTION:
            return choosing.bad_action_error(self.model, walk, mask, where)
        if fault == NOT_REPEATED:
            return ValueError(
                f"{self.model.name}, {where}: trajectories=True plays each episode twice, and this one went otherwise "
                f"the second time. The model{' and the policy' * (self.policy is not None)} must keep nothing "
                "between calls, and draw with fastenv.model.random, not np.random"
            )
        if walk["step"] and fault != contract.DEAD_END:
            where += f", action {self.model.action_names[int(walk['answer'])]}"
        return contract.fault_error(self.model, fault, where)

    def _bind(self, *arguments: Any) -> Kernel:
        model, failure = self.model, None
        if not self._compiled:
            return as_plain_python(play_together)
        if self.policy is not None and backend.compiles(model):
            chooser = choosing.chooser(model, self.policy, self.arguments)
            try:
                return backend.specialise(play_together, backend.rules(model), chooser, *arguments)
            except Exception as error:  # Numba lets errors of any class out of its passes
                failure = error
        # After a failure, this tells whether the model or the policy is to blame.
        kernel = backend.bind(play_together, model, choosing.chooser(model, None, ()), *arguments)
        self._compiled = self.policy is None and backend.compiles(model)
        if self.policy is None:
            return kernel
        if failure and backend.compiles(model):
            warn_of_plain_python("the policy", failure)
        self.policy = choosing.checking_its_answer(self.policy)
        return as_plain_python(play_together)

    def _run(self, kernel: Kernel, share: Share, walks: NDArray[np.void], tally: Any) -> Task:
        rules, chooser, done = backend.rules(self.model), choosing.chooser(self.model, self.policy, self.arguments), 0
        for budget in budgets(64 if self.policy is None else 2):
            fault, lane = kernel(rules, chooser, share, walks, tally, budget)
            if fault:
                raise self.error(fault, share.first, walks[lane], chooser.shown_mask)
            before, done = done, int(tally.begun - tally.busy)
            yield done - before
            if done == share.episodes:
                return
