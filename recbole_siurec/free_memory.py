"""How much more memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# By version of cgroups: the limit, the use, and the part of it that is cache to give back.
_FILES = {
    "cgroup2": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "cgroup": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def _groups(process: Path) -> Iterator[tuple[str, Path]]:
    """The folder of this process's control group, and of each group above it."""
    lines = (line.split(":", 2) for line in (process / "cgroup").read_text().splitlines())
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    for mount in (process / "mountinfo").read_text().splitlines():
        (*_, kind, _, options), (root, point) = mount.split(), mount.split()[3:5]
        controller = "" if kind == "cgroup2" else "memory"
        if kind in _FILES and controller in paths and controller in ("", *options.split(",")):
            own = PurePosixPath(paths[controller])
            inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from ((kind, Path(point, each)) for each in (inner, *inner.parents))


def _left_in(kind: str, group: Path) -> int:
    *names, cached = _FILES[kind]
    limit, used = (int((group / str(name)).read_text()) for name in names)
    counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
    return max(0, limit - used + sum(int(counts.get(name, 0)) for name in cached))


def available(process: Path = Path("/proc/self")) -> int:
    """The machine's free bytes, or what is left in the tightest container around the process."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # only Linux has these files
        for kind, group in _groups(process):
            with suppress(OSError, ValueError):  # a group without a limit says "max", or nothing
                free = min(free, _left_in(kind, group))
    return free
