import os

import numba
import pytest

from fastenv import checks, limits
from fastenv.backend.threads import thread_count

# A process in the group job/step, with the tightest limits on its parent.
GROUPS = {
    "0::/job/step": {
        "cpu.max": "max 100000",
        "job/cpu.max": "250000 100000",
        "job/step/cpu.max": "800000 100000",
        "job/memory.max": "200000000",
        "job/step/memory.max": "max",
    },
    "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/": {
        "cpu/job/cpu.cfs_quota_us": "250000",
        "cpu/job/cpu.cfs_period_us": "100000",
        "cpu/job/step/cpu.cfs_quota_us": "-1",
        "cpu/job/step/cpu.cfs_period_us": "100000",
        "memory/job/memory.limit_in_bytes": "200000000",
        "memory/job/step/memory.limit_in_bytes": str(2**63 - 4096),
    },
    # A container sees its own group at the top, under the host's name for it.
    "0::/docker/abc": {"cpu.max": "250000 100000", "memory.max": "200000000"},
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """One with 64 cores, whose control groups are in this folder."""
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_quotas", limits._quotas.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", numba.config.NUMBA_DEFAULT_NUM_THREADS)
    return tmp_path


@pytest.mark.parametrize("memberships", GROUPS, ids=["version 2", "version 1", "container"])
def test_the_tightest_group_decides(machine, memberships):
    for name, text in {"cgroup": memberships, **GROUPS[memberships]}.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{text}\n")
    assert (thread_count(None), thread_count(9)) == (3, 9)
    with pytest.raises(MemoryError, match=r"0\.3 GB, but only 0\.2 GB"):
        checks.require_memory(3 * 10**8, "this", "use less")


def test_with_no_groups_the_present_affinity_decides(machine):
    assert thread_count(None) == 64


def test_numbas_variable_is_checked(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 0)
    with pytest.raises(ValueError, match="NUMBA_NUM_THREADS must be at least 1"):
        thread_count(None)
