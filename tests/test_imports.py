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
    for name in ("rollouts_", "__main__"):
        with pytest.raises(AttributeError, match=f"no attribute '{name}'"):
            getattr(fastenv, name)


def test_every_subpackage_loads_on_first_use():
    script = "import fastenv; print(fastenv.tables.tabulate.__name__, fastenv.doctor.examine.__name__)"
    assert output_of(script) == "tabulate examine"


def test_no_golog_version_is_called_out_of_date():
    script = """
        import warnings, gymnasium, fastenv
        from examples.blocksworld_callbacks import blocksworld
        with warnings.catch_warnings(record=True) as caught:
            gymnasium.make("Golog-v0", **blocksworld("ab"))
        print(len(caught))
    """
    assert output_of(script) == "0"
