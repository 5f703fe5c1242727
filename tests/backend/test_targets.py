"""The same results whatever Numba compiles for."""

import json
import pickle

import pytest
from llvmlite import binding

from tests.backend import workload
from tests.processes import output_of

AVX2 = ["sse2", "avx", "avx2", "fma", "bmi", "bmi2", "popcnt"]
AVX512 = [*AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd"]
HOST = binding.get_host_cpu_features()
SETS = [
    pytest.param(name, features, width, id=name)
    for name, features, width in (("skylake-avx512", AVX512, 16), ("haswell", AVX2, 8), ("generic", [], 4))
    if all(HOST.get(feature) for feature in features)
]


def assert_same_results(folder, extra="", **environment):
    """The other process also goes on from environments that this one has pickled, and the other way round."""
    path = folder / "envs.pickle"
    path.write_bytes(pickle.dumps(workload.started()))
    script = f"""
        import json, pathlib, pickle, numpy
        from fastenv.backend import simd
        from tests.backend import primitives, workload
        {extra}
        path = pathlib.Path({str(path)!r})
        print(json.dumps([workload.digests(), workload.future(pickle.loads(path.read_bytes()))]))
        path.write_bytes(pickle.dumps(workload.started()))
    """
    digests, future = json.loads(output_of(script, **environment))
    assert digests == workload.digests()
    assert future == workload.future(pickle.loads(path.read_bytes())) == digests["step"]


@pytest.mark.parametrize(("name", "features", "width"), SETS)
def test_other_instruction_sets(tmp_path, name, features, width):
    extra = (
        f"assert simd.WIDTH == {width} and not simd.isa.BYTE_PERMUTES; "
        "[check(numpy.random.default_rng(0), 2 * simd.WIDTH) for check in primitives.CHECKS]"
    )
    flags = ",".join(f"+{feature}" for feature in features)
    assert_same_results(tmp_path, extra, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=flags)


def test_without_the_compiler(tmp_path):
    assert_same_results(tmp_path, NUMBA_DISABLE_JIT=1, FASTENV_CACHE_DIR=tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_with_bounds_checks(tmp_path):
    assert_same_results(tmp_path, "from tests.backend import overruns; overruns.check()", NUMBA_BOUNDSCHECK=1)
