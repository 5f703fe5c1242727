import pytest

import fastenv
from tests.ns3.probing import PROGRAMS


@pytest.fixture(scope="session")
def probe():
    return fastenv.ns3.build(PROGRAMS / "probe.cc")


@pytest.fixture
def make(probe):
    """An Env of the probe, or with `count` a VectorEnv. Settings are the keywords that neither takes."""
    made = []
    own = {*fastenv.ns3.options.Keywords.__annotations__, "copy", "autoreset_mode", "batch_size"}

    def make(count=None, **keywords):
        options = {"timeout": 60, "settings": {key: keywords[key] for key in keywords.keys() - own}}
        options |= {key: keywords[key] for key in keywords.keys() & own}
        made.append(fastenv.ns3.VectorEnv(probe, count, **options) if count else fastenv.ns3.Env(probe, **options))
        return made[-1]

    yield make
    for env in made:
        env.close()
