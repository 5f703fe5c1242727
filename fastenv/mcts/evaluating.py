"""A search over a model whose leaves an evaluator values, once a simulation for all roots."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend import variants
from fastenv.backend.arguments import Unchecked
from fastenv.backend.threads import crew
from fastenv.mcts import outputs, simulation
from fastenv.mcts.model_share import ModelShare
from fastenv.mcts.noise import Noise
from fastenv.mcts.opening import LEAST_PRIOR
from fastenv.mcts.options import Options
from fastenv.mcts.rules import variant_of
from fastenv.mcts.simulation import REFUSED, Desk, Job

ROOTS_PER_THREAD = 1024  # below this, waking a thread costs more than it saves


def search(shares: list[ModelShare], job: Job, options: Options, noise: Noise, report: Callable[[float], None]) -> None:
    """Fill in the job's summary."""
    evaluator: Any = options.evaluator
    shape, leaves = job.summary.q.shape, np.empty_like(job.states)
    templates = outputs.make_templates(shape)
    clerks = [_Clerk(share, job, leaves, templates) for share in shares]
    with crew(clerks) as on_each:
        advance = clerks[0].advance if len(clerks) == 1 else functools.partial(on_each, _Clerk.advance)
        advance(-1, None, None)
        for done in range(job.simulations + 1):
            evaluation = evaluator(leaves.copy())
            if not isinstance(evaluation, (tuple, list)) or len(evaluation) != 2:
                raise TypeError(f"the evaluator must return (priors, values), not {type(evaluation).__name__}")
            priors, values = evaluation
            if done:
                report(len(leaves))
            elif options.dirichlet_fraction:
                priors = _with_dirichlet(*_converted(priors, values, shape), options, noise)
            advance(done, priors, values)


class _Clerk:
    """Passes evaluations to one share."""

    def __init__(self, share: ModelShare, whole: Job, leaves: NDArray[Any], templates: outputs.Templates) -> None:
        self._share, self._job, self._shape = share, share.part_of(whole), whole.summary.q.shape
        received = np.empty_like(self._job.summary.q), np.empty_like(self._job.summary.value)
        self._desk = Desk(share.roots.start, leaves[share.roots], *received, templates)
        self._rules, self._converts = backend.rules(share.model), False
        arguments = self._job, share.forest, self._desk, 0, Unchecked(), Unchecked()
        self._kernel = variants.bind(simulation.with_evaluator, share.model, variant_of(whole.rule), *arguments)

    def advance(self, done: int, priors: Any, values: Any) -> None:
        if self._converts:
            priors, values = _converted(priors, values, self._shape)
        while status := self._kernel(self._rules, self._job, self._share.forest, self._desk, done, priors, values):
            if status == REFUSED:
                priors, values = _converted(priors, values, self._shape)
                _refuse_unsound(priors, values)
                self._converts = True  # what was unusual once will be so again
            else:
                self._share.recover(status, self._job)


def _converted(priors: Any, values: Any, shape: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
    return (
        outputs.as_reals("the evaluator's priors", priors, shape),
        outputs.as_reals("the evaluator's values", values, shape[:1]),
    )


def _refuse_unsound(priors: NDArray[Any], values: NDArray[Any]) -> None:
    outputs.refuse_unsound("the evaluator's priors", priors, outputs.PRIOR)
    outputs.refuse_unsound("the evaluator's values", values, outputs.VALUE)


def _with_dirichlet(priors: NDArray[Any], values: NDArray[Any], options: Options, noise: Noise) -> NDArray[Any]:
    _refuse_unsound(priors, values)
    logits = np.log(np.maximum(priors, LEAST_PRIOR))
    return np.exp(noise.with_dirichlet(logits, options.dirichlet_fraction, options.dirichlet_alpha))
