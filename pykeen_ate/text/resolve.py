"""From what a user names to a vectorizer."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from pykeen_ate.errors import InputError
from pykeen_ate.text.sentence_encoder import SentenceEncoder
from pykeen_ate.text.vectorizer import Vectorizer
from pykeen_ate.text.word_vectors import WordVectors, read_word_vectors, train_word_vectors

__all__ = ["SKIPGRAM", "VectorSource", "load_vectorizer", "make_vectorizer", "make_word_vectors"]

SKIPGRAM = "skipgram"
VectorSource: TypeAlias = str | os.PathLike[str] | Vectorizer
_VECTOR_SUFFIXES = {".txt", ".vec", ".bin", ".gz", ".bz2"}


def make_word_vectors(source: VectorSource, texts: Sequence[str], **skipgram: Any) -> WordVectors:
    """Give word vectors: ``"skipgram"`` trains them on the texts, and a path reads them from a file."""
    if isinstance(source, WordVectors):
        return source
    if source == SKIPGRAM:
        return train_word_vectors(texts, **skipgram)
    if isinstance(source, Vectorizer) or not Path(source).is_file():
        raise InputError(f"Word vectors are '{SKIPGRAM}' or a word2vec, GloVe or fastText file; {source} is no file.")
    return read_word_vectors(Path(source), texts)


def make_vectorizer(source: VectorSource, texts: Sequence[str], **skipgram: Any) -> Vectorizer:
    """Do as :func:`make_word_vectors`, but take any other name or a folder as a Hugging Face encoder."""
    if isinstance(source, Vectorizer):
        return source
    path = Path(source)
    if source == SKIPGRAM or path.is_file() or (path.suffix.lower() in _VECTOR_SUFFIXES and not path.is_dir()):
        return make_word_vectors(source, texts, **skipgram)
    return SentenceEncoder(str(source))


def load_vectorizer(folder: Path) -> Vectorizer:
    """Read what a vectorizer's ``save`` wrote."""
    if (folder / SentenceEncoder.FILE).is_file():
        return SentenceEncoder(**json.loads((folder / SentenceEncoder.FILE).read_text(encoding="utf-8")))
    return WordVectors.load(folder)
