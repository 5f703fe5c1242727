"""Random callbacks compile, and the model does what they do as ordinary Python."""

import random

import hypothesis
import pytest

from fastenv.golog import from_python
from tests.golog.python import programs
from tests.golog.python.stepper import assert_agrees, module_of


def check(source, states, *, compiled=False):
    domain = module_of(source).domain
    model = from_python(**domain)
    return assert_agrees(model if compiled else model.plain(), domain, states, seed=0)


@hypothesis.settings(max_examples=150, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(programs.sources)
def test_generated_code_agrees(source):
    check(source, 8)


@pytest.mark.long
@hypothesis.settings(max_examples=1000, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(programs.sources)
def test_generated_code_agrees_at_length(source):
    check(source, 8)


@pytest.mark.parametrize("seed", [1, 2, pytest.param(3, marks=pytest.mark.long)])
def test_machine_code_agrees(seed):
    states, _ = check(programs.source(random.Random(seed)), 40, compiled=True)
    assert states > 1
