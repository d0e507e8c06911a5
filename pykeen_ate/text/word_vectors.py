"""Word vectors: skip-gram trained on the user's text (An et al., section 4.1), or read from the user's file."""

import collections
import contextlib
import hashlib
import itertools
import json
import logging
import lzma
import shutil
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from scipy import sparse

from pykeen_ate.arrays import to_starts
from pykeen_ate.errors import DamagedError, InputError
from pykeen_ate.progress import progress, stage
from pykeen_ate.storage import atomic_file, cache_directory, is_storage_fault, work_folder
from pykeen_ate.text.decoding import decode_pieces, split_lines
from pykeen_ate.text.language import ENGLISH, detect_language
from pykeen_ate.text.tokens import split_camel_case, stem, tokenize
from pykeen_ate.text.vectorizer import Vectorizer

__all__ = ["WordVectors", "read_word_vectors", "train_word_vectors"]

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
#: Of a user's file we keep so many leading words, for entities added later, and any other that the text has.
KEPT_WORDS = 200_000
_PUNCTUATION = frozenset(',.;:!?()[]"“”‘’«»、。，')
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
#: What gensim and the decompressors raise for a file that is cut short or is something else.
_UNREADABLE = (
    AssertionError,
    EOFError,
    NotImplementedError,
    OSError,
    ValueError,
    lzma.LZMAError,
    struct.error,
    zlib.error,
)


class WordVectors(Vectorizer):
    """A table of word vectors. A text's vector is the mean over its known words.

    :param words: lowercased words
    :param vectors: shape ``(words, dim)``
    :param stemmed: whether the words are stems, so that a word is stemmed before it is looked up
    :param language: in which a text is cut into words, and stemmed
    """

    FILE = "word_vectors.safetensors"

    def __init__(
        self, words: Sequence[str], vectors: np.ndarray, *, stemmed: bool = False, language: str = ENGLISH
    ) -> None:
        self.words, self.vectors, self.stemmed = list(words), np.asarray(vectors, dtype=np.float32), stemmed
        self.language = language
        self._rows = {word: row for row, word in enumerate(self.words)}

    def __repr__(self) -> str:
        return f"WordVectors({len(self.words)} words, {self.dim} dimensions)"

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    def look_up(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Give lowercased words' vectors, shape ``(words, dim)``, and a mask that is ``True`` for the known ones."""
        keys = stem(words, self.language) if self.stemmed else words
        rows = [self._rows.get(key, self._rows.get(word, -1)) for key, word in zip(keys, words, strict=True)]
        known = np.array(rows, dtype=np.int64) >= 0
        vectors = np.zeros((len(words), self.dim), dtype=np.float32)
        vectors[known] = self.vectors[[row for row in rows if row >= 0]]
        return vectors, known

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        rows = [[numbers[word] for word in self._counted_words(text)] for text in texts]
        vectors, is_known = self.look_up(list(numbers))
        columns = np.fromiter(itertools.chain.from_iterable(rows), dtype=np.int64)
        entries = is_known[columns].astype(np.float32), columns, to_starts([len(row) for row in rows])
        words = sparse.csr_array(entries, shape=(len(texts), len(numbers)))
        counts = words.sum(axis=1)
        return (words @ vectors) / counts.clip(min=1)[:, None], counts > 0

    def _counted_words(self, text: str) -> list[str]:
        """Leave out punctuation. Vectors that were trained on the user's text keep the signs of ``C#`` and ``CD4+``."""
        tokens = _words(text, self.language)
        words = [token for token in tokens if token[0].isalnum()]
        return [token for token in tokens if token not in _PUNCTUATION] if self.stemmed and words else words

    def save(self, folder: Path) -> None:
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "stemmed": json.dumps(self.stemmed),
            "language": self.language,
            "checksum": self._checksum(),
        }
        words = np.frombuffer(json.dumps(self.words).encode(), dtype=np.uint8)
        with atomic_file(folder / self.FILE) as draft:
            save_file({"words": words, "vectors": np.ascontiguousarray(self.vectors)}, draft, metadata=metadata)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what :meth:`save` wrote."""
        path = folder / cls.FILE
        try:
            with safe_open(path, framework="np") as file:
                metadata = file.metadata()
                if int(metadata["format_version"]) > FORMAT_VERSION:
                    raise InputError(f"{path} is from a newer pykeen_ate. Upgrade to read it.")
                words, vectors = json.loads(file.get_tensor("words").tobytes()), file.get_tensor("vectors")
            # Format 1 has neither a language nor a checksum.
            loaded = cls(
                words, vectors, stemmed=json.loads(metadata["stemmed"]), language=metadata.get("language", ENGLISH)
            )
        except InputError:
            raise
        except (KeyError, SafetensorError, TypeError, ValueError) as error:
            raise DamagedError(f"{path} is damaged ({error}).") from error
        if metadata.get("checksum") not in (None, loaded._checksum()):
            raise DamagedError(f"{path} is damaged: its content is not as it was saved.")
        return loaded

    def _checksum(self) -> str:
        settings = json.dumps([self.words, self.stemmed, self.language]).encode()
        return str(zlib.crc32(np.ascontiguousarray(self.vectors).data, zlib.crc32(settings)))


def _words(text: str, language: str = ENGLISH) -> list[str]:
    return tokenize(split_camel_case(text), language)


class _Passes:
    """Stemmed sentences that gensim can read several times, with one progress bar over all passes."""

    def __init__(self, texts: Iterable[str], passes: int, language: str) -> None:
        self.sentences = [[sys.intern(word) for word in stem(_words(text, language), language)] for text in texts]
        total = len(self.sentences) * passes
        self.progress = progress(None, "Training word vectors", total=total, unit="text", unit_scale=True)

    def __iter__(self) -> Iterator[list[str]]:
        for sentence in self.sentences:
            self.progress.update()
            yield sentence


def train_word_vectors(
    texts: Sequence[str],
    *,
    dim: int = 200,
    min_count: int = 5,
    window: int = 5,
    epochs: int = 5,
    negatives: int = 10,
    language: str | None = None,
) -> WordVectors:
    """Train skip-gram vectors on lowercased stems, by default at the paper's settings. The result is cached.

    One thread and a fixed seed make the vectors a function of the text and the settings alone.

    :param language: the one to stem in; by default the texts' own
    """
    language = language or detect_language(texts)
    settings = {"vector_size": dim, "min_count": min_count, "window": window, "epochs": epochs, "negative": negatives}
    key = hashlib.sha256(json.dumps([FORMAT_VERSION, settings, language, list(texts)]).encode()).hexdigest()[:32]
    folder = cache_directory("words", key)
    if (folder / WordVectors.FILE).is_file():
        try:
            return WordVectors.load(folder)
        except InputError:
            logger.warning("The cache %s is damaged, so its word vectors are trained again.", folder)

    from gensim.models import Word2Vec

    passes = _Passes(texts, passes=epochs, language=language)
    model = Word2Vec(sg=1, workers=1, seed=0, **settings)
    model.build_vocab(passes.sentences)
    with stage("Training word vectors"), passes.progress:
        if len(model.wv):
            model.train(passes, total_examples=model.corpus_count, epochs=epochs)
    vectors = WordVectors(model.wv.index_to_key, model.wv.vectors.reshape(-1, dim), stemmed=True, language=language)
    vectors.save(folder)
    return vectors


def read_word_vectors(path: Path, texts: Iterable[str] = ()) -> WordVectors:
    """Read a word2vec, GloVe or fastText file, compressed or not. One named ``.bin`` is read as binary.

    Words are lowercased; of several spellings the file's first counts, which is the most frequent.

    :param texts: their words are kept wherever they stand in the file, and built from subwords by fastText
    """
    wanted = {word for text in texts for word in _words(text) if word[0].isalnum()}
    vectors: dict[str, np.ndarray] = {}
    try:
        for word, vector in (_read_binary if ".bin" in map(str.lower, path.suffixes) else _read_lines)(path, wanted):
            vectors.setdefault(word.lower(), vector)
    except _UNREADABLE as error:
        if isinstance(error, InputError) or is_storage_fault(error):
            raise
        raise InputError(f"Cannot read {path} as word vectors: {error}") from error
    if not vectors:
        raise InputError(f"{path} has no vectors.")
    found = len(wanted & vectors.keys())
    logger.warning("%s has vectors for %d of the text's %d words.", path.name, found, len(wanted))
    return WordVectors(list(vectors), np.stack(list(vectors.values())))


def _read_lines(path: Path, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Stream a text file. gensim would hold all of its millions of words, and names no line in its errors."""
    from smart_open import open as open_compressed

    announced, width, count = None, 0, 0
    with open_compressed(path, "rb") as file:
        lines = split_lines(decode_pieces(file, path))
        for number, line in enumerate(progress(lines, "Reading word vectors", unit_scale=True), start=1):
            fields = line.replace("\t", " ").strip(" \r\n").split(" ")
            if fields == [""]:
                continue
            if not width and len(fields) == 2 and all(field.isdigit() for field in fields):
                announced, width = map(int, fields)
                continue
            width, count = width or len(fields) - 1, count + 1
            word = " ".join(fields[:-width])  # GloVe has a few words with spaces
            if count <= KEPT_WORDS or word.lower() in wanted or not word:
                vector = np.full(1, np.nan)
                with contextlib.suppress(ValueError):
                    vector = np.array(fields[-width:], dtype=np.float32)
                if not word or not np.isfinite(vector).all():
                    raise ValueError(f"line {number} is not a word and then {width or 'its'} numbers.")
                yield word, vector
    if announced not in (None, count):
        raise ValueError(f"its header announces {announced} words, but it has {count}.")


def _read_binary(path: Path, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    from gensim.models import KeyedVectors
    from smart_open import open as open_compressed

    with open_compressed(path, "rb") as file:
        is_fasttext = file.read(4) == _FASTTEXT_MAGIC
    table = _read_fasttext(path) if is_fasttext else KeyedVectors.load_word2vec_format(str(path.resolve()), binary=True)
    for position, word in enumerate(table.index_to_key):
        if word is not None and (position < KEPT_WORDS or word.lower() in wanted):  # gensim leaves None for a repeat
            yield word, table[word]
    yield from ((word, table[word]) for word in sorted(wanted) if word in table)


def _read_fasttext(path: Path) -> Any:
    from gensim.models.fasttext import load_facebook_vectors
    from smart_open import open as open_compressed

    if path.suffix.lower() == ".bin":
        return load_facebook_vectors(str(path.resolve()))
    # gensim reads the matrix past the decompressor. The copy is too large for a temporary folder in memory.
    with work_folder(cache_directory("words") / "fasttext") as work:
        with open_compressed(path, "rb") as source, (work / "vectors.bin").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        return load_facebook_vectors(str(work / "vectors.bin"))
