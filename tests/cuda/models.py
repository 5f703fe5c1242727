"""The bundled models."""

import functools

import pytest

import fastenv
from fastenv import toytext
from fastenv.golog import domains

MODELS = {
    name: functools.cache(make)
    for name, make in {
        "tcp": fastenv.tcp.model,
        "tcp-simplified": lambda: fastenv.tcp.model("simplified"),
        "tcp-full": lambda: fastenv.tcp.model("full"),
        "blocksworld": domains.blocksworld,
        "pacman": domains.pacman,
        "elevator": domains.elevator,
        "tic-tac-toe": fastenv.games.tic_tac_toe,
        "connect-four": fastenv.games.connect_four,
        "cartpole": fastenv.games.cartpole,
        "frozen-lake": lambda: toytext.model("FrozenLake-v1"),
    }.items()
}
each_model = pytest.mark.parametrize("name", MODELS)
