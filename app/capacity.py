"""This process's memory: how much it may still take, and handing back what it has freed.

What it may take is the least of what the machine, its cgroups and the settings leave. Pages of mapped files count as
free, since the system drops them when it must.
"""

import ctypes
import functools
import platform
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow as pa

from app.config import Config
from app.errors import TooLarge, Unavailable

WORTH_ASKING = 32 << 20  # bytes; the reserve covers smaller needs
_RESERVE = 0.05  # of each limit
_ARENA_MAX, _MMAP_MAX, _MMAP_THRESHOLD, _TRIM_THRESHOLD = -8, -4, -3, -1  # glibc's options for malloc
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of cgroups: its mount, the files of its limit and usage, and the pages of files in memory.stat.
_V2 = "", "memory.max", "memory.current", ("active_file", "inactive_file")
_V1 = "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")

_wanted = (0.0, 0)  # when memory was last lacking, and for how many bytes


class Room(NamedTuple):
    """A limit on memory, and what is left under it, in bytes."""

    limit: int
    spare: int

    def after_reserve(self) -> "Room":
        reserve = int(_RESERVE * self.limit)
        return Room(self.limit - reserve, self.spare - reserve)


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _set_malloc(options: dict[int, int]) -> None:
    if glibc := _glibc():
        for option, value in options.items():
            glibc.mallopt(option, value)


def use_one_heap(*, thrifty: bool = True) -> None:
    """By default glibc and Arrow give threads heaps of their own, each of which keeps much of what it once held.

    A `thrifty` heap also returns large blocks as soon as they are freed, which slows work that soon needs them again.
    """
    pa.set_memory_pool(pa.system_memory_pool())
    _set_malloc({_ARENA_MAX: 1} | ({_MMAP_THRESHOLD: 8 << 20, _TRIM_THRESHOLD: 32 << 20} if thrifty else {}))


def keep_freed_memory() -> None:
    """Until `hand_back`. On a virtual machine, fresh pages for a table can cost as much as parsing it does."""
    _set_malloc({_ARENA_MAX: 1, _MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1})


def hand_back() -> None:
    """Return freed memory to the system."""
    pa.default_memory_pool().release_unused()  # whichever pool is asked, pyarrow releases the default one
    if glibc := _glibc():
        glibc.malloc_trim(0)


def resident() -> int:
    """This process's own bytes."""
    held = psutil.Process().memory_info()
    return int(held.rss - getattr(held, "shared", 0))


def _cgroups() -> Iterator[Room]:
    """A limit may be set on any ancestor. In a container, the process's own group is mounted at the root."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, usage_file, cached = _V1 if controllers else _V2
        own = Path(path.lstrip("/"))
        for folder in (_CGROUPS / mount / group for group in (own, *own.parents)):
            with suppress(OSError, ValueError):  # there is no such group, or its limit is "max"
                limit, usage = (int((folder / name).read_text()) for name in (limit_file, usage_file))
                stat = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                yield Room(limit, limit - usage + sum(int(stat[name]) for name in cached))


@functools.cache
def _configured() -> int | None:
    return Config().memory_limit


def rooms() -> list[Room]:
    """One for each limit that holds for this process."""
    machine = psutil.virtual_memory()
    found = [Room(machine.total, machine.available), *(room for room in _cgroups() if room.limit < machine.total)]
    if limit := _configured():
        found.append(Room(limit, limit - resident()))
    return [room.after_reserve() for room in found]


def limit() -> int:
    """The most that this process could ever take."""
    return min(room.limit for room in rooms())


def spare() -> int:
    """What it may take now. Below 0, it is into the reserve."""
    return min(room.spare for room in rooms())


def is_short(share: float) -> bool:
    """Whether less than this share is spare, or less than something has just asked for."""
    when, size = _wanted
    wanted = size if time.monotonic() < when + 5 else 0
    return any(room.spare < max(share * room.limit, wanted) for room in rooms())


def require(size: int, patience: float = 0) -> None:
    """Refuse work for which there is no room. Waiting gives idle collections time to leave."""
    global _wanted
    if size > (most := limit()):
        raise TooLarge(
            "not_enough_memory",
            f"This needs {size >> 20} MiB of memory, and the server has {most >> 20} MiB in all. "
            "Use fewer or shorter series, or give the server more.",
        )
    if size <= spare():
        return
    hand_back()
    until = time.monotonic() + patience
    while size > (free := spare()):
        _wanted = time.monotonic(), size
        if time.monotonic() >= until:
            message = f"This needs {size >> 20} MiB of memory, and {max(free, 0) >> 20} MiB are free. Try again."
            raise Unavailable("memory_short", message)
        time.sleep(0.1)
