"""Finding ns-3, compiling, and the cache."""

import os
import subprocess
import sys

import pytest

import fastenv
from fastenv.cli import main
from fastenv.ns3 import BuildError, SimulationError, toolchain
from tests.ns3.probing import PROGRAMS


def output(program):
    return subprocess.check_output([program], text=True)


def test_the_cache_follows_sources_and_headers(tmp_path, monkeypatch):
    folder = tmp_path / "a b#$(c)"
    (folder / "deep").mkdir(parents=True)
    (folder / "deep" / "number #1.h").write_text("#define NUMBER 1\n")
    (folder / "part.cc").write_text('#include "deep/number #1.h"\nint part() { return NUMBER + EXTRA; }\n')
    (folder / "main.cc").write_text('#include <cstdio>\nint part();\nint main() { std::printf("%d", part()); }\n')
    first = fastenv.ns3.build(folder, flags=["-DEXTRA=0"])
    assert output(first) == "1"
    (folder / "deep" / "number #1.h").write_text("#define NUMBER 2\n")
    assert output(fastenv.ns3.build(folder, flags=["-DEXTRA=0"])) == "2"
    assert output(fastenv.ns3.build([folder / "main.cc", folder / "part.cc"], flags=["-DEXTRA=5"], debug=True)) == "7"
    (folder / "deep" / "number #1.h").write_text("#define NUMBER 1\n")
    monkeypatch.setattr(toolchain, "run", None)
    assert fastenv.ns3.build(folder, flags=["-DEXTRA=0"]) == first


def test_a_compile_error_is_quoted(tmp_path, capsys):
    (tmp_path / "bad.cc").write_text("int main()\n{\n    return nothing;\n}\n")
    assert main(["ns3", "build", str(tmp_path / "bad.cc")]) == 2
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "error: bad.cc does not compile. Mend the first of these errors:"
    assert any("bad.cc:3:" in line for line in lines[1:])


def test_a_missing_source_is_a_link_error(tmp_path):
    (tmp_path / "half.cc").write_text("int other();\nint main() { return other(); }\n")
    with pytest.raises(BuildError, match=r"(?s)Pass all its sources.*other\(\)"):
        fastenv.ns3.build(tmp_path / "half.cc")


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").touch()
    for target, message in [("nothing.cc", "neither a file nor a bundled"), (tmp_path, "no C.. source")]:
        with pytest.raises((OSError, ValueError), match=message):
            fastenv.ns3.build(target)
    with pytest.raises(ValueError, match="neither a program nor a C"):
        fastenv.ns3.Env(tmp_path / "notes.txt")
    with pytest.raises(FileNotFoundError, match=r"not found at .*pip install --no-deps ns3"):
        fastenv.ns3.build("a-plus-b", ns3=tmp_path)
    monkeypatch.setenv("FASTENV_CACHE_DIR", str(tmp_path / "notes.txt"))
    with pytest.raises(OSError, match="set FASTENV_CACHE_DIR"):
        fastenv.ns3.build("a-plus-b")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(FileNotFoundError, match=r"apt install g\+\+"):
        fastenv.ns3.build("a-plus-b")


def test_a_prefix_is_found_as_the_wheel_is(monkeypatch):
    wheel = fastenv.ns3.find("wheel")
    monkeypatch.setenv("FASTENV_NS3", str(wheel.location))
    prefix = fastenv.ns3.find()
    assert (wheel.version, prefix.kind, prefix.libraries) == ("3.44", "prefix", wheel.libraries)


def test_a_program_of_another_layout_or_of_none_is_refused(tmp_path):
    program = tmp_path / "old"
    program.write_text(
        f"#!{sys.executable}\nimport os\nos.write(int(os.environ['FASTENV_NS3_SOCKET']), b'fastenv layout 0')\n"
    )
    program.chmod(0o700)
    with pytest.raises(SimulationError, match="built for fastenv layout 0, and this is fastenv layout 2: build it"):
        fastenv.ns3.Env(program)
    with pytest.raises(SimulationError, match="did not connect, and exited with status 1"):
        fastenv.ns3.Env("/bin/false")


def test_a_scenario_with_no_agent_says_so(probe):
    done = subprocess.run([probe], capture_output=True, text=True)
    assert done.returncode == os.EX_SOFTWARE and "needs an agent" in done.stderr


def test_installing_keeps_the_users_files(tmp_path, capsys):
    with pytest.raises(FileNotFoundError, match="not a source tree"):
        fastenv.ns3.install(tmp_path)
    (tmp_path / "src" / "core").mkdir(parents=True)
    (tmp_path / "ns3").touch()
    (module := tmp_path / "contrib" / "ai").mkdir(parents=True)
    (module / "CMakeLists.txt").write_text("theirs")
    with pytest.raises(FileExistsError, match="holds another module"):
        fastenv.ns3.install(tmp_path)
    (module / "CMakeLists.txt").unlink()
    assert main(["ns3", "install", str(tmp_path)]) == 0 and "./ns3 configure" in capsys.readouterr().out
    (module / "mine.cc").write_text("mine")
    (module / "ring.h").write_text("old")
    fastenv.ns3.install(tmp_path)
    assert (module / "mine.cc").read_text() == "mine" and "fe_ring" in (module / "ring.h").read_text()


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ([], 400),
        pytest.param([], 200_000, marks=pytest.mark.long),
        pytest.param(["-fsanitize=thread"], 100_000, marks=pytest.mark.long),
        pytest.param(["-fsanitize=address,undefined", "-fno-sanitize-recover"], 100_000, marks=pytest.mark.long),
    ],
    ids=["short", "plain", "thread", "address"],
)
def test_the_ring_under_stress(tmp_path, options, count):
    command = [fastenv.ns3.compiler(), "-x", "c", "-O2", "-g", "-Wall", "-Werror", "-pthread", f"-I{toolchain.NATIVE}"]
    subprocess.run([*command, *options, PROGRAMS / "ring_stress.c", "-o", tmp_path / "stress"], check=True)
    # ThreadSanitizer needs its addresses where it expects them.
    received, overslept = subprocess.check_output(["setarch", "-R", tmp_path / "stress", str(count)]).split()
    assert int(received) == 4 * (count + count // 2)
    # Without its bell, nearly every sleep would last to its limit. A busy machine explains a few.
    assert int(overslept) < 10
