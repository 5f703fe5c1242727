"""Whatever the text, the result is a GologError or a model that runs."""

import collections
import contextlib
import random
import re

import numpy as np
import pytest

import fastenv
from fastenv.golog import GologError
from fastenv.model import ModelFault
from tests.golog.gpp.inventor import Inventor
from tests.golog.gpp.oracle import PYTHON_FUNCTIONS
from tests.golog.gpp.sketch import text_of

TOKEN = re.compile(r'"[^"\n]*"|\d+\.\d+|\w+|[=!<>+-]=|\*\*|->|\.\.|\S')
VOCABULARY = [
    ["null", "true", "false", "0", "1", "-1", "0.5", "300", "1e308", "1e-320", "9007199254740991", '""', '"x"'],
    ["bool", "number", "symbol", "string", "level", "thing", "place"],
    ["+", "-", "*", "/", "%", "**", "==", "!=", "<", ">=", "&", "|", "->"],
    ["=", "+=", "-="],
    ["exists", "forall", "pick"],
    ["choose", "concurrent", "random", "search", ""],
    ["if", "while", "test"],
    ["goal", "reward", "main", "gap", "f0", "f1", "g0", "a0", "p0"],
    ["domain", "fluent", "function", "action", "procedure", "initially", "effect", "precondition", "else", "in"],
    [*'(){},;:!"[.\\\0é', "..", "/*", "//", "#include", "mcts", "{}"],
]
WORDS = [word for words in VOCABULARY for word in words]


def mutated(tokens, generator):
    """Most changes swap a token for one of its kind, so that the later passes see them."""
    tokens = list(tokens)
    for _ in range(generator.randint(1, 3)):
        at, roll = generator.randrange(len(tokens)), generator.random()
        if roll < 0.8:
            at = generator.choice([n for n, token in enumerate(tokens) if token not in "(){},;:"] or [at])
            alike = next((words for words in VOCABULARY if tokens[at] in words), VOCABULARY[0])
            names = [token for token in tokens if token[:1] == tokens[at][:1]]
            tokens[at] = generator.choice(generator.choice([alike, names]))
        elif roll < 0.9:
            tokens[at : at + generator.randint(0, 4)] = generator.choices(WORDS, k=generator.randint(0, 2))
        else:
            start = generator.randrange(len(tokens))
            tokens[at:at] = tokens[start : start + generator.randint(1, 12)]
    return " ".join(tokens)


def outcome(text, program, generator):
    try:
        model = fastenv.golog.loads(text, program=program, depth=2, functions=PYTHON_FUNCTIONS).plain()
    except GologError as error:
        assert error.place is None or error.advice or isinstance(error, fastenv.golog.errors.TooLarge)
        return "refused"
    states = fastenv.batch.reset(model, 1, seed=0)
    with contextlib.suppress(ModelFault), np.errstate(over="ignore", invalid="ignore"):
        for step in range(1, 4):
            actions = np.flatnonzero(fastenv.batch.legal(model, states)[0]).tolist()
            assert bool(actions) != fastenv.batch.terminal(model, states)[0]
            assert fastenv.batch.observe(model, states).sum() == len(model.fluent_names)
            states = fastenv.batch.step(model, states, [generator.choice(actions or [0])], seed=0, step=step)[0]
    return "ran"


def texts(seed):
    generator = random.Random(seed)
    sketch = Inventor(generator, seed % 4 == 0, seed % 2 == 1).invent()
    tokens = TOKEN.findall(re.sub("//.*", "", text_of(sketch)))
    soup = " ".join(generator.choices(WORDS, k=generator.randint(1, 12)))
    for text in [soup, *(mutated(tokens, generator) for _ in range(15))]:
        yield text, "main" if sketch.procedures else None, generator


@pytest.mark.parametrize(
    "seeds", [range(50), pytest.param(range(50, 200), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_mutations_and_token_soup(seeds):
    outcomes = collections.Counter()
    for seed in seeds:
        for case in texts(seed):
            try:
                outcomes[outcome(*case)] += 1
            except Exception as error:
                error.add_note(case[0])
                raise
    assert min(outcomes["ran"], outcomes["refused"]) > len(seeds)
