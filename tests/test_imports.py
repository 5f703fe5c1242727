import pytest

import fastenv
from tests.processes import output_of


def test_importing_the_package_is_light():
    script = """
        import sys, gymnasium, fastenv
        print("fastenv/Tcp-v0" in gymnasium.registry, {"numba", "llvmlite", "matplotlib", "rich"} & sys.modules.keys())
    """
    assert output_of(script) == "True set()"


def test_public_names_load_on_first_use():
    assert all(getattr(fastenv, name) for name in fastenv.__all__)
    with pytest.raises(AttributeError, match="no attribute 'rollouts_'"):
        _ = fastenv.rollouts_
