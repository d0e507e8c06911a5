"""A setting of the C allocator for processes that are ours: the command line and the benchmarks."""

import ctypes
import platform

__all__ = ["reuse_freed_memory"]

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: The most that glibc accepts. Larger blocks are rare, and would leave holes that nothing fills.
_LARGEST_REUSED, _MOST_SPARE = 2**25, 2**28


def reuse_freed_memory() -> None:
    """Stop glibc from handing each batch's tensors back to the system, only to fault them in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_SPARE)
