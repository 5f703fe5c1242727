"""The cache of compiled files, when it is shared, damaged or full."""

import concurrent.futures
import subprocess

import pytest

import fastenv
from fastenv.ns3 import artefacts, toolchain
from tests import processes


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A function that builds a small program in an empty cache, and the list of the compiler's runs."""
    monkeypatch.setenv("FASTENV_CACHE_DIR", str(tmp_path / "cache"))
    (source := tmp_path / "small.cc").write_text("int main() { return 7; }\n")
    runs, run = [], toolchain.run
    monkeypatch.setattr(toolchain, "run", lambda command, failure: runs.append(command) or run(command, failure))

    def build():
        command = [toolchain.compiler(), toolchain.object_file(source, [], None), "-o"]
        return artefacts.make(toolchain.cached("programs"), lambda draft: toolchain.run([*command, draft], ""))

    return build, runs


def test_eight_at_once_compile_once(small):
    build, runs = small
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        [program] = set(pool.map(lambda _: build(), range(8)))
    assert (subprocess.call([program]), len(runs)) == (7, 2)


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: old[:60] + b"\xff" + old[61:]]
)
@pytest.mark.parametrize("kind", ["headers", "objects", "programs"])
def test_a_damaged_file_is_made_again(small, tmp_path, kind, damage):
    build, runs = small
    build()
    [file] = (tmp_path / "cache" / "ns3" / kind).glob("[!.]*")
    file.write_bytes(damage(file.read_bytes()))
    assert (subprocess.call([build()]), len(runs)) == (7, 3)


def test_a_program_that_lost_its_permissions_is_linked_again(tmp_path):
    (tmp_path / "seven.cc").write_text("int main() { return 7; }\n")
    fastenv.ns3.build(tmp_path / "seven.cc").chmod(0o600)
    assert subprocess.call([fastenv.ns3.build(tmp_path / "seven.cc")]) == 7


def test_a_full_disk_is_not_blamed_on_the_source():
    with pytest.raises(fastenv.ns3.BuildError, match=r"^a disk is full"):
        toolchain.run(["env", "LC_ALL=C", "cp", __file__, "/dev/full"], "it does not compile")


def test_no_room_is_named_and_leaves_nothing_broken(probe, tmp_path):
    script = f"""
        import os, resource, fastenv
        def attempt(most, call):
            resource.setrlimit(resource.RLIMIT_FSIZE, (most, resource.RLIM_INFINITY))
            try:
                call()
            except OSError as error:
                print(error)
        def large():
            settings = {{"mode": "still", "space": "B,float,1,100000"}}
            fastenv.ns3.Env({str(probe)!r}, settings=settings, output=False).close()
        for most in (resource.RLIM_INFINITY, 100, 100_000, resource.RLIM_INFINITY):
            attempt(most, large)
        os.environ["FASTENV_CACHE_DIR"] = {str(tmp_path)!r}
        attempt(100, fastenv.ns3.native.load.__wrapped__)
    """
    control, batch, cache = processes.output_of(script).splitlines()
    assert "File too large" in control and "SIGXFSZ" in batch
    assert "(File too large): set FASTENV_CACHE_DIR" in cache
    assert not [file for file in tmp_path.rglob("[!.]*") if file.is_file()]
