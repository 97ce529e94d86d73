"""How much more memory this process may take, also inside a container."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil


@dataclass(frozen=True)
class _CgroupVersion:
    """Where one version of Linux's control groups tells of memory.

    Attributes:
        controller: The name under which a process lists its group for memory. Version 2 has one
            group for everything, without a name.
        limit_file: The file of the group's limit.
        usage_file: The file of what the group uses.
        cache_counters: The lines of `memory.stat` that count cache, which can be given back.
    """

    controller: str
    limit_file: str
    usage_file: str
    cache_counters: tuple[str, ...]


# By the type of the mounted file system.
_VERSIONS = {
    "cgroup2": _CgroupVersion("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "cgroup": _CgroupVersion(
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def _read_group_paths(process: Path) -> dict[str, PurePosixPath]:
    """Return the path of the process's control group, by controller."""
    paths = {}
    for line in (process / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in controllers.split(","):
            paths[controller] = PurePosixPath(path)
    return paths


def _find_groups(process: Path) -> Iterator[tuple[_CgroupVersion, Path]]:
    """Yield the folder of the process's control group for memory, and of each group above it."""
    group_paths = _read_group_paths(process)
    for mount in (process / "mountinfo").read_text().splitlines():
        _, _, _, root, mount_point, *_, file_system, _, options = mount.split()
        version = _VERSIONS.get(file_system)
        if version is None or version.controller not in group_paths:
            continue
        if version.controller and version.controller not in options.split(","):
            continue
        # A container mounts only its own branch of the groups.
        path = group_paths[version.controller]
        path = path.relative_to(root) if path.is_relative_to(root) else PurePosixPath()
        for group in (path, *path.parents):
            yield version, Path(mount_point, group)


def _free_in_group(version: _CgroupVersion, group: Path) -> int:
    limit = int((group / version.limit_file).read_text())
    usage = int((group / version.usage_file).read_text())
    counters = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
    cache = sum(int(counters.get(name, 0)) for name in version.cache_counters)
    return max(0, limit - usage + cache)


def available_bytes(process: Path = Path("/proc/self")) -> int:
    """Return the machine's free bytes, or what the tightest container around a process has left.

    Args:
        process: The process's folder in `/proc`.
    """
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # only Linux has these files
        for version, group in _find_groups(process):
            with suppress(OSError, ValueError):  # a group without a limit says "max", or nothing
                free = min(free, _free_in_group(version, group))
    return free
