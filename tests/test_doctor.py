import importlib.metadata
import re
import tomllib

import numba
import pytest

import fastenv
from fastenv import doctor
from fastenv.cli import main
from tests.processes import ROOT, output_of


def findings():
    return {finding.subject: finding for finding in doctor.examine()}


def test_it_reports_this_installation(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("FASTENV_CACHE_DIR", str(tmp_path))
    (tmp_path / "kernel").write_bytes(bytes(2_500_000))
    assert main(["doctor"]) == 0
    lines = {line[:14].strip(): line[14:].split(maxsplit=1) for line in capsys.readouterr().out.splitlines()}
    assert lines["cache"] == ["ok", f"2.5 MB in {tmp_path} (FASTENV_CACHE_DIR is set)"]
    assert f"numba {numba.__version__}" in lines["libraries"][1]
    assert lines["extra ray"] == ["ok", f"ray {importlib.metadata.version('ray')}"]
    assert lines["C++ compiler"] == ["ok", str(fastenv.ns3.compiler())]
    assert lines["ns-3"][1].startswith(f"{fastenv.ns3.find().version} ")


def test_it_knows_each_extra_for_users():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    names = {extra: [re.match(r"[\w-]+", each)[0] for each in needs] for extra, needs in declared.items()}
    assert {extra: names[extra] for extra in names.keys() - {"bench", "dev"}} == doctor.EXTRAS


def test_it_follows_the_settings_and_loads_nothing_slow():
    script = """
        import sys
        from fastenv import backend, doctor
        print(*(each.detail for each in doctor.examine() if each.subject in ("vectors", "threads")), sep="\\n")
        print(backend.statistics.compiled, {"torch", "ray", "matplotlib"} & sys.modules.keys())
    """
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_NUM_THREADS": 3}
    vectors, threads, loaded = output_of(script, **settings).splitlines()
    assert vectors.startswith("no AVX2, 4 lanes") and "NUMBA_CPU_NAME is set" in vectors
    assert threads.startswith("3 of ")
    assert loaded == "0 set()"


def test_a_cache_that_cannot_be_written_and_a_disabled_compiler_get_advice(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FASTENV_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    found = findings()
    assert not found["cache"].ok and "set FASTENV_CACHE_DIR" in found["cache"].detail
    assert not found["vectors"].ok and "unset it" in found["vectors"].detail


@pytest.mark.parametrize("error", [FileNotFoundError("none here:\nget one"), RuntimeError()], ids=repr)
def test_it_never_fails(error, monkeypatch, capsys):
    def broken():
        raise error

    monkeypatch.setattr(doctor, "_gpu", broken)
    assert main(["doctor"]) == 0
    assert f"GPU missing {' '.join(str(error).split()) or 'RuntimeError'}" in " ".join(capsys.readouterr().out.split())
