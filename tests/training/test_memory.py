"""The limits of containers, read from files that imitate Linux's."""

from pathlib import Path

import pytest

from recbole_siurec.free_memory import available

KINDS = {
    2: ("0::{}", "cgroup2 cgroup2 rw", "memory.max", "memory.current", "inactive_file", "max"),
    1: (
        *("5:cpu:/other\n4:memory:{}", "cgroup cgroup rw,memory"),
        *("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", 2**63 - 4096),
    ),
}


@pytest.mark.parametrize("version", KINDS)
@pytest.mark.parametrize("root", ["/", "/pod"])
def test_the_tightest_group_counts_with_what_it_already_uses(tmp_path, version, root):
    line, mount, limit_file, use_file, cache, unlimited = KINDS[version]
    Path("cgroup").write_text(line.format(f"{root.rstrip('/')}/job/step") + "\n")
    Path("mountinfo").write_text(f"36 32 0:33 {root} {tmp_path}/top rw shared:9 - {mount}\n")
    groups = {"top": (9000, 6000), "top/job": (5000, 4000), "top/job/step": (unlimited, 10)}
    for folder, (limit, used) in groups.items():
        Path(folder).mkdir()
        Path(folder, limit_file).write_text(f"{limit}\n")
        Path(folder, use_file).write_text(f"{used}\n")
        Path(folder, "memory.stat").write_text(f"anon 7\n{cache} 300\n")
    assert available(tmp_path) == 5000 - 4000 + 300


def test_without_such_files_the_machines_memory_counts(tmp_path):
    assert available(tmp_path) > 10**8
