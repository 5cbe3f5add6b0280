import os

import pytest

from tiercel.config.footprints import footprints
from tiercel.config.schema import Config, Footprint
from tiercel.graph.budget import Budget, Host

MIB = 1 << 20
V2 = {
    "proc/cgroup": "0::/pod/job",
    "proc/mountinfo": "30 20 0:26 / {top}/fs rw - cgroup2 cgroup2 rw",
    "fs/pod/memory.max": f"{1000 * MIB}",
    "fs/pod/memory.current": f"{900 * MIB}",
    "fs/pod/memory.stat": f"anon 1\ninactive_file {150 * MIB}\nactive_file {50 * MIB}",
    "fs/pod/job/memory.max": "max",
    "fs/pod/job/cpu.max": "50000 100000",
}
V1 = {
    "proc/cgroup": "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1",
    "proc/mountinfo": "1 0 0:1 /docker/1 {top}/m rw - cgroup cgroup rw,memory\n"
    "2 0 0:2 /docker/1 {top}/c rw - cgroup cgroup rw,cpu,cpuacct",
    "m/memory.limit_in_bytes": f"{1000 * MIB}",
    "m/memory.usage_in_bytes": f"{900 * MIB}",
    "m/memory.stat": f"total_inactive_file {200 * MIB}",
    "c/cpu.cfs_quota_us": "100000",
    "c/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize("layout", [V1, V2], ids=["v1", "v2"])
def test_a_container_is_the_host(empty, layout):
    for name, text in layout.items():
        empty.write(name, text.format(top=empty.root))

    host = Host(empty.root / "proc")

    assert (host.cores, host.memory, host.available()) == (1, 1000 * MIB, 300 * MIB)
    assert Budget.of(footprints(Config())["safe"], host) == Budget("safe", 1, 1, 1, 300 * MIB, 50 * MIB, 1, 10)


def test_cpu_affinity_limits_the_cores():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        assert Host().cores == 1
    finally:
        os.sched_setaffinity(0, before)


def test_the_configuration_changes_a_footprint_or_adds_one():
    config = Config(
        footprints={
            "ci": Footprint(memory="1.5 GB"),
            "tiny": Footprint(memory="512MiB", reserve="none", threads=3),
        }
    )
    host = Host()

    changed, added = (Budget.of(footprints(config)[name], host) for name in ("ci", "tiny"))

    assert (changed.memory, changed.workers, changed.nice) == (1_500_000_000, host.cores, 0)
    assert (added.memory, added.reserve, added.threads, added.nice) == (512 * MIB, None, 3, 10)
