"""Writing to disk so that a reader finds the whole result or none of it."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pystow

__all__ = ["atomic_file", "cache_directory"]


def cache_directory(*parts: str) -> Path:
    """Give a folder of our cache: under ``~/.data/pykeen_ate``, or ``$PYKEEN_ATE_HOME``."""
    return pystow.join("pykeen_ate", *parts)


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of ``path`` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
