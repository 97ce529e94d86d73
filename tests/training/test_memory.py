"""The limits of containers, read from files that imitate Linux's."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from recbole_siurec.free_memory import available_bytes


@dataclass
class Cgroups:
    """How one version of control groups spells things."""

    membership: str
    mount: str
    limit_file: str
    usage_file: str
    cache_key: str
    unlimited: str


VERSION_1 = Cgroups(
    membership="5:cpu:/other\n4:memory:{}",
    mount="cgroup cgroup rw,memory",
    limit_file="memory.limit_in_bytes",
    usage_file="memory.usage_in_bytes",
    cache_key="total_inactive_file",
    unlimited=str(2**63 - 4096),
)
VERSION_2 = Cgroups(
    membership="0::{}",
    mount="cgroup2 cgroup2 rw",
    limit_file="memory.max",
    usage_file="memory.current",
    cache_key="inactive_file",
    unlimited="max",
)
LEFT_IN_TIGHTEST_GROUP = 5000 - 4000 + 300


def write_groups(folder, cgroups, root="/"):
    """Put a process three groups deep. The middle group has the least memory left."""
    (folder / "cgroup").write_text(cgroups.membership.format(f"{root.rstrip('/')}/job/step") + "\n")
    (folder / "mountinfo").write_text(
        f"36 32 0:33 {root} {folder}/top rw shared:9 - {cgroups.mount}\n"
    )
    groups = {"top": (9000, 6000), "top/job": (5000, 4000), "top/job/step": (cgroups.unlimited, 10)}
    for name, (limit, usage) in groups.items():
        group = Path(folder, name)
        group.mkdir()
        (group / cgroups.limit_file).write_text(f"{limit}\n")
        (group / cgroups.usage_file).write_text(f"{usage}\n")
        (group / "memory.stat").write_text(f"anon 7\n{cgroups.cache_key} 300\n")


@pytest.mark.parametrize("cgroups", [VERSION_1, VERSION_2], ids=["v1", "v2"])
@pytest.mark.parametrize("root", ["/", "/pod"])
def test_the_tightest_group_counts_with_what_it_already_uses(tmp_path, cgroups, root):
    write_groups(tmp_path, cgroups, root)
    assert available_bytes(tmp_path) == LEFT_IN_TIGHTEST_GROUP


@pytest.mark.parametrize("in_roomier_group", [False, True])
def test_otherwise_the_machines_free_memory_counts(tmp_path, monkeypatch, in_roomier_group):
    free = LEFT_IN_TIGHTEST_GROUP - 1
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
    if in_roomier_group:
        write_groups(tmp_path, VERSION_2)
    assert available_bytes(tmp_path) == free
