"""Synonyms and hyponyms from WordNet, read with NLTK."""

import contextlib
import functools
import io
import os
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pykeen_ate.errors import InputError, require_extra

__all__ = ["Lexicon", "open_wordnet", "readable_wordnet"]

_DEBIAN_FOLDER = "/usr/share/wordnet"
_HOW_TO_GET = (
    "run 'apt install wordnet-base', or set WNSEARCHDIR (in Python, wordnet=) to the folder that has data.noun, "
    "or to the wordnet.zip from 'python -m nltk.downloader wordnet'"
)


class Lexicon:
    """WordNet's database files.

    :param path: The folder that has ``data.noun``, the one above it, or a zip file of it. By default that is
        ``$WNSEARCHDIR``, or else where Debian's ``wordnet-base`` puts it.
    """

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or os.environ.get("WNSEARCHDIR", _DEBIAN_FOLDER)).expanduser().resolve()
        with readable_wordnet(self.path):
            self._reader = open_wordnet(self.path)

    def related(self, word: str, *, depth: int = 1) -> set[str]:
        """Give the lowercased synonyms of all senses of a word, in any inflection, and ``depth`` levels of hyponyms."""
        with readable_wordnet(self.path):
            synsets = level = set(self._reader.synsets(word))
            for _ in range(depth):
                level = {hyponym for synset in level for hyponym in synset.hyponyms()}
                synsets = synsets | level
        return {name.lower().replace("_", " ") for synset in synsets for name in synset.lemma_names()}


@contextlib.contextmanager
def readable_wordnet(path: Path) -> Iterator[None]:
    """Put the folder that the user named on NLTK's data path for a while, since NLTK reads nowhere else."""
    data_path = require_extra("nltk.data", extra="wordnet").path
    folder = str(path.parent if path.is_file() else path)
    data_path.append(folder)
    try:
        yield
    finally:
        data_path.remove(folder)


@functools.lru_cache(maxsize=1)
def open_wordnet(path: Path) -> Any:
    """Give NLTK's reader for a folder or zip file. Call it, and use the reader, within :func:`readable_wordnet`."""
    from nltk.corpus.reader.wordnet import WordNetCorpusReader, WordNetError

    class Reader(WordNetCorpusReader):
        """Does without the two files that Debian's package lacks. We need neither."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} file{number} 0\n" for number in range(100)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            return None

    root = _find_root(path)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="The multilingual functions")
            return Reader(root, None)
    except (OSError, WordNetError) as error:
        raise InputError(f"The WordNet at {path} cannot be read ({error}): {_HOW_TO_GET}.") from error


def _find_root(path: Path) -> Any:
    from nltk.data import FileSystemPathPointer, ZipFilePathPointer

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if entry := next((name for name in archive.namelist() if name.endswith("data.noun")), None):
                return ZipFilePathPointer(str(path), entry.removesuffix("data.noun"))
    for folder in (path, path / "dict", path / "wordnet"):
        if (folder / "data.noun").is_file():
            return FileSystemPathPointer(str(folder))
    raise InputError(f"There is no WordNet at {path}: {_HOW_TO_GET}.")
