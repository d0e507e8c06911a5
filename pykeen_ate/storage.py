"""Files on disk: the cache, compression, and writing so that a reader finds the whole result or none of it."""

import bz2
import contextlib
import errno
import glob
import gzip
import lzma
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import pystow

if TYPE_CHECKING:
    from torch import Tensor

__all__ = [
    "DECOMPRESSORS",
    "PREVIOUS",
    "atomic_file",
    "cache_directory",
    "clear_abandoned_work",
    "is_storage_fault",
    "map_tensors",
    "work_folder",
]

#: What opens a compressed file, by its ending.
DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: In a :func:`work_folder`, the place for what is being replaced. It is put back unless something took its place.
PREVIOUS = "previous"

_STORAGE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES}
#: How safetensors, which is written in Rust, words an error of the system.
_RUST_ERRNO = re.compile(r"\(os error (\d+)\)")
_WORK_SUFFIX, _LOCK = ".unfinished", "lock"
_SECONDS_TO_LOCK = 1
#: Windows lets nobody move or replace a file while it is mapped.
_MAY_MAP = os.name != "nt"


def is_storage_fault(error: BaseException) -> bool:
    """Say whether an error comes from a full disk or a lack of permission, and not from a file's content."""
    return isinstance(error, OSError) and error.errno in _STORAGE_FAULTS


def cache_directory(*parts: str) -> Path:
    """Give a folder of our cache: under ``~/.data/pykeen_ate``, or ``$PYKEEN_ATE_HOME``."""
    return pystow.join("pykeen_ate", *parts)


def map_tensors(path: Path) -> dict[str, "Tensor"]:
    """Open a safetensors file. Only the parts that are used take memory, and the file can still be replaced."""
    from safetensors.torch import load_file

    return {name: tensor if _MAY_MAP else tensor.clone() for name, tensor in load_file(path).items()}


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of ``path`` only if the block ends without an error."""
    with work_folder(path) as work:
        draft = work / "draft" / path.name
        draft.parent.mkdir()
        yield draft
        draft.replace(path)


@contextlib.contextmanager
def work_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder beside ``path``, in which to prepare it.

    The folder is removed after the block or, if the process is killed, by :func:`clear_abandoned_work`. A full
    disk becomes an :class:`OSError` that names ``path``.
    """
    with _naming_faults(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned_work(path)
        folder = Path(tempfile.mkdtemp(dir=path.parent, prefix=f".{path.name}.", suffix=_WORK_SUFFIX))
        lock = filelock.FileLock(folder / _LOCK)
        try:
            # The system releases the lock of a process that dies. Where it has no locks, nothing is cleared.
            with contextlib.suppress(NotImplementedError):
                lock.acquire()
            yield folder
        finally:
            _put_back(folder, path)
            lock.release()
            shutil.rmtree(folder, ignore_errors=True)


def clear_abandoned_work(path: Path) -> None:
    """Remove what killed processes left of their work on ``path``, and put back what they had moved away."""
    # The eight characters are the random part of a temporary name.
    for folder in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}{_WORK_SUFFIX}"):
        with contextlib.suppress(OSError, NotImplementedError):  # such as a timeout, while the writer lives
            if not _has_begun(folder):
                continue
            with filelock.FileLock(folder / _LOCK, timeout=0):
                _put_back(folder, path)
            shutil.rmtree(folder)


def _has_begun(folder: Path) -> bool:
    """Tell whether a folder's writer has had the time to lock it."""
    has_content = any(entry.name != _LOCK for entry in folder.iterdir())
    return has_content or time.time() - folder.stat().st_mtime > _SECONDS_TO_LOCK


def _put_back(folder: Path, path: Path) -> None:
    if (folder / PREVIOUS).exists() and not path.exists():
        (folder / PREVIOUS).rename(path)


@contextlib.contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        match = _RUST_ERRNO.search(str(error))
        number = int(match[1]) if match else getattr(error, "errno", None)
        named = getattr(error, "filename", None)
        if number not in _STORAGE_FAULTS or (named and _WORK_SUFFIX not in str(named)):
            raise
        raise OSError(number, os.strerror(number), str(path)) from error
