"""From what a user names to a vectorizer."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch

from pykeen_ate.errors import InputError
from pykeen_ate.text.language import foreign_languages
from pykeen_ate.text.sentence_encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, SentenceEncoder
from pykeen_ate.text.vectorizer import NoText, Vectorizer
from pykeen_ate.text.word_vectors import WordVectors, read_word_vectors, train_word_vectors

__all__ = [
    "NO_TEXT",
    "SKIPGRAM",
    "VectorSource",
    "default_encoder",
    "encoder_options",
    "load_vectorizer",
    "make_vectorizer",
    "make_word_vectors",
]

logger = logging.getLogger(__name__)

SKIPGRAM, NO_TEXT = "skipgram", "none"
VectorSource: TypeAlias = str | os.PathLike[str] | Vectorizer
_VECTOR_SUFFIXES = {".txt", ".vec", ".bin", ".gz", ".bz2", ".xz"}
_LISTED_LANGUAGES = 3


def make_word_vectors(source: VectorSource, texts: Sequence[str], **skipgram: Any) -> WordVectors:
    """Give word vectors: ``"skipgram"`` trains them on the texts, and a path reads them from a file."""
    if isinstance(source, WordVectors):
        return source
    if source == SKIPGRAM:
        return train_word_vectors(texts, **skipgram)
    if isinstance(source, Vectorizer) or not Path(source).is_file():
        raise InputError(f"Word vectors are '{SKIPGRAM}' or a word2vec, GloVe or fastText file; {source} is no file.")
    return read_word_vectors(Path(source), texts)


def default_encoder(texts: Sequence[str]) -> str:
    """Name the encoder that suits the language of some texts."""
    return MULTILINGUAL_ENCODER if foreign_languages(texts) else DEFAULT_ENCODER


def make_vectorizer(
    source: VectorSource | None,
    texts: Sequence[str],
    *,
    device: str | torch.device | None = None,
    encoder_kwargs: Mapping[str, Any] | None = None,
    **skipgram: Any,
) -> Vectorizer:
    """Do as :func:`make_word_vectors`, but take any other name or a folder as a Hugging Face encoder.

    :param source: ``None`` stands for the :func:`default_encoder` of the texts, and ``"none"`` reads no text
    :param device: where an encoder computes; by default on a GPU if there is one
    :param encoder_kwargs: the user's keywords, for :class:`SentenceEncoder` or :func:`train_word_vectors`. They
        may hold ``device`` for any source.
    :param skipgram: the caller's keywords for :func:`train_word_vectors`, which other sources ignore
    """
    options = dict(encoder_kwargs or {})
    device = options.pop("device", device)
    if source is None:
        source = default_encoder(texts)
    if source == NO_TEXT:
        return NoText()
    if source == SKIPGRAM:
        _check_options(options, train_word_vectors)
        return train_word_vectors(texts, **skipgram | options)
    if isinstance(source, Vectorizer) or _names_word_vectors(Path(source)):
        if options:
            raise InputError(f"encoder_kwargs do not apply to {source}, which is used as it is.")
        return source if isinstance(source, Vectorizer) else make_word_vectors(source, texts)
    _check_options(options, SentenceEncoder)
    encoder = SentenceEncoder(str(source), device=device, **options)
    if source == MULTILINGUAL_ENCODER and (languages := foreign_languages(texts)):
        listed = ", ".join(languages[:_LISTED_LANGUAGES])
        logger.warning("There is text in another language than English (%s), so the encoder is %s.", listed, source)
    else:
        logger.info("The encoder is %s.", source)
    return encoder


def encoder_options(vectorizer: Vectorizer) -> dict[str, Any]:
    """Give the ``encoder`` and ``encoder_kwargs`` with which a new model reads its text as an old one did."""
    if isinstance(vectorizer, SentenceEncoder):
        options = dict(vectorizer.settings)
        return {"encoder": options.pop("name"), "encoder_kwargs": options}
    if isinstance(vectorizer, WordVectors) and vectorizer.stemmed:  # trained on the old text, which lacks new words
        return {"encoder": SKIPGRAM, "encoder_kwargs": {"dim": vectorizer.dim}}
    return {"encoder": vectorizer}


def _names_word_vectors(path: Path) -> bool:
    return path.is_file() or (path.suffix.lower() in _VECTOR_SUFFIXES and not path.is_dir())


def _check_options(options: Mapping[str, Any], receiver: Callable[..., Any]) -> None:
    _, *allowed = inspect.signature(receiver).parameters
    if unknown := sorted(options.keys() - allowed):
        raise InputError(f"encoder_kwargs has {unknown[0]!r}, but this encoder takes only {', '.join(allowed)}.")


def load_vectorizer(folder: Path, *, device: str | torch.device | None = None) -> Vectorizer:
    """Read what a vectorizer's ``save`` wrote."""
    if (folder / SentenceEncoder.FILE).is_file():
        return SentenceEncoder.load(folder, device=device)
    if (folder / NoText.FILE).is_file():
        return NoText()
    return WordVectors.load(folder)
