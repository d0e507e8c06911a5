"""How much memory this machine has, and a setting of the C allocator."""

import contextlib
import ctypes
import os
import platform
from pathlib import Path

from pykeen_ate.errors import InputError

__all__ = ["MEMORY_VARIABLE", "machine_memory", "release_memory", "reuse_freed_memory"]

MEMORY_VARIABLE = "PYKEEN_ATE_MEMORY_GB"
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
#: The most that glibc accepts. Larger blocks are rare, and would leave holes that nothing fills.
_LARGEST_REUSED, _MOST_SPARE = 2**25, 2**28


def machine_memory() -> int:
    """Give the bytes of this machine or its container, or as many as the user has stated."""
    import psutil

    if stated := os.environ.get(MEMORY_VARIABLE):
        try:
            return int(float(stated) * 1e9)
        except (OverflowError, ValueError):
            raise InputError(f"{MEMORY_VARIABLE} must be a number of gigabytes, not {stated!r}.") from None
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # there is no limit
        return min(total, int(_CONTAINER_LIMIT.read_text()))
    return total


def release_memory() -> None:
    """Hand the holes in the heap back to the system, before a stage that needs large blocks."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def reuse_freed_memory() -> None:
    """Stop glibc from handing each batch's tensors back to the system, only to fault them in again for the next.

    It is for processes that are ours: the command line and the benchmarks.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_SPARE)
        libc.mallopt(_M_ARENA_MAX, 1)  # or each thread keeps spare memory of its own
