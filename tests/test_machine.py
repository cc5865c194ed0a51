"""Cgroup trees made in a folder, laid out as the kernel shows them."""

import os
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from kerasrepr import machine
from kerasrepr.data import load_images
from kerasrepr.data.cache import PixelCache
from kerasrepr.info import ResizeRule

GB = 2**30
V1_UNLIMITED = 2**63 - 4096


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A host of 64 cores and 512 GB, of which 400 are free."""
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=512 * GB, available=400 * GB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def make(own, mounts, files):
        lines = ["22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw"]
        for top, folder, kind, options in mounts:
            place = (tmp_path / "sys fs" / folder).as_posix().replace(" ", r"\040")
            lines.append(f"30 22 0:26 {top} {place} rw,nosuid shared:4 - {kind} cgroup {options}")
        (tmp_path / "mountinfo").write_text("\n".join(lines))
        (tmp_path / "cgroup").write_text(own)
        for name, content in files.items():
            (path := tmp_path / "sys fs" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    return make


def found():
    return machine.memory_limit() / GB, machine.free_memory() / GB, machine.cores()


V2 = [("/", "", "cgroup2", "rw")]


def test_without_cgroups_or_limits_the_host_counts(cgroups):
    assert found() == (512, 400, 64)
    cgroups("0::/user", V2, {"user/memory.max": "max", "user/cpu.max": "max 100000"})
    assert found() == (512, 400, 64)


def test_a_v2_container_can_reclaim_its_cached_files(cgroups):
    stat = f"anon {GB}\nfile {7 * GB}\nshmem {GB}\nactive_file {2 * GB}\ninactive_file {4 * GB}"
    files = {"memory.max": 8 * GB, "memory.current": 8 * GB, "memory.stat": stat, "cpu.max": "150000 100000"}
    cgroups("0::/", V2, files)
    assert found() == (8, 6, 2)


def test_the_tightest_of_nested_groups_binds(cgroups):
    files = {"slurm/memory.max": 100 * GB, "slurm/memory.current": 97 * GB, "slurm/cpu.max": "400000 100000"}
    files |= {"slurm/job:7/memory.max": 32 * GB, "slurm/job:7/memory.high": 16 * GB}
    files |= {"slurm/job:7/step/memory.max": "max", "slurm/other/memory.max": GB}
    cgroups("0::/slurm/job:7/step", V2, files)
    assert found() == (16, 3, 4)


@pytest.mark.parametrize(
    ("top", "folder"), [("/", "docker/a/"), ("/docker/a", "")], ids=["host", "container"]
)
def test_v1_beside_an_empty_v2(cgroups, top, folder):
    mounts = [(top, "memory", "cgroup", "rw,memory"), (top, "cpu", "cgroup", "rw,cpu,cpuacct")]
    files = {
        f"memory/{folder}memory.limit_in_bytes": 4 * GB,
        f"memory/{folder}memory.usage_in_bytes": 3 * GB,
        f"memory/{folder}memory.stat": f"inactive_file 0\ntotal_inactive_file {2 * GB}",
        f"memory/{folder}b/memory.limit_in_bytes": V1_UNLIMITED,
        f"cpu/{folder}cpu.cfs_quota_us": 20000,
        f"cpu/{folder}cpu.cfs_period_us": 100000,
        f"cpu/{folder}b/cpu.cfs_quota_us": -1,
        f"cpu/{folder}b/cpu.cfs_period_us": 100000,
    }
    cgroups("5:cpuset:/x\n4:memory:/docker/a/b\n3:cpu,cpuacct:/docker/a/b\n0::/", mounts + V2, files)
    assert found() == (4, 3, 1)


def test_a_quota_above_the_affinity_adds_no_cores(cgroups):
    cgroups("0::/", V2, {"cpu.max": "12800000 100000"})
    assert machine.cores() == 64


def test_the_pixel_cache_takes_half_of_what_the_container_has_free(cgroups, colours):
    image_bytes = 32 * 32 * 3
    cgroups("0::/", V2, {"memory.max": GB, "memory.current": GB - 10 * image_bytes})
    cache = PixelCache(load_images(colours), ResizeRule((32, 32), 32))
    assert np.sum([cache[row] is cache[row] for row in range(20)]) == 5
