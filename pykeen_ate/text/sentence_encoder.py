"""Sentence vectors from a Hugging Face encoder, cached by model and text."""

import contextlib
import hashlib
import json
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import regex
from tqdm.auto import tqdm

from pykeen_ate.errors import InputError
from pykeen_ate.storage import cache_directory
from pykeen_ate.text.vectorizer import Vectorizer

__all__ = ["DEFAULT_ENCODER", "SentenceEncoder", "pin_revision"]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_CACHE_FORMAT = 1
_TEXTS_PER_COMMIT = 1024
_WORD = regex.compile(r"[\p{L}\p{N}]")


def pin_revision(name: str) -> str:
    """Identify a model's weights: by its commit on the hub, or by a hash of the files in its folder."""
    if Path(name).is_dir():
        digest = hashlib.sha256()
        for path in sorted(path for path in Path(name).rglob("*") if path.is_file()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json")).parent.name
    except Exception as error:  # the hub's client raises errors of several libraries
        raise InputError(
            f"{name!r} is not a file, a folder or a Hugging Face model that can be reached from here "
            f"({type(error).__name__}). Check the name, or use 'skipgram', which needs no download."
        ) from error


class SentenceEncoder(Vectorizer):
    """A frozen Hugging Face encoder with its own pooling (the mean, if it declares none).

    The weights load at the first text that is not in the cache. Code that comes with a model is never run.

    :param name: a name on the hub, or a folder
    :param revision: the result of :func:`pin_revision`; by default the current one
    :param max_tokens: texts are cut after so many word pieces
    """

    FILE = "encoder.json"

    def __init__(self, name: str = DEFAULT_ENCODER, revision: str | None = None, max_tokens: int = 128) -> None:
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name
        self.revision = revision or pin_revision(name)
        self.max_tokens = max_tokens
        self._model: Any = None

    def __repr__(self) -> str:
        return f"SentenceEncoder({self.name}@{self.revision[:8]})"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_model": None}

    @property
    def dim(self) -> int:
        return len(self._look_up(["width"])["width"])

    def save(self, folder: Path) -> None:
        settings = {"name": self.name, "revision": self.revision, "max_tokens": self.max_tokens}
        (folder / self.FILE).write_text(json.dumps(settings), encoding="utf-8")

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        known = np.array([bool(_WORD.search(text)) for text in texts], dtype=bool)
        readable = [text for text, has_word in zip(texts, known, strict=True) if has_word]
        vectors = np.zeros((len(texts), self.dim), dtype=np.float32)
        if readable:
            found = self._look_up(readable)
            vectors[known] = np.stack([found[text] for text in readable])
        return vectors, known

    def _look_up(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        model_key = hashlib.sha256(f"{_CACHE_FORMAT} {self.name} {self.revision} {self.max_tokens}".encode())
        path = cache_directory("sentences") / f"{model_key.hexdigest()[:32]}.sqlite"
        keys = {text: hashlib.sha256(text.encode()).digest() for text in texts}
        found = {}
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            for text, key in keys.items():
                if row := cache.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                    found[text] = np.frombuffer(row[0], dtype=np.float32)
            missing = self._sort_by_length([text for text in keys if text not in found])
            with tqdm(total=len(missing), desc="Encoding text", unit="text", delay=2, file=sys.stderr) as progress:
                for start in range(0, len(missing), _TEXTS_PER_COMMIT):
                    chunk = missing[start : start + _TEXTS_PER_COMMIT]
                    vectors = self._load().encode(chunk, batch_size=32, show_progress_bar=False).astype(np.float32)
                    found.update(zip(chunk, vectors, strict=True))
                    with cache:
                        rows = ((keys[text], found[text].tobytes()) for text in chunk)
                        cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
                    progress.update(len(chunk))
        return found

    def _sort_by_length(self, texts: list[str]) -> list[str]:
        """Order by the number of word pieces, so that a batch holds next to no padding."""
        if not texts:
            return texts
        pieces = self._load().tokenizer(texts, truncation=True, max_length=self.max_tokens)["input_ids"]
        return [texts[position] for position in np.argsort([len(ids) for ids in pieces], kind="stable")]

    def _load(self) -> Any:
        if self._model is None:
            from sentence_transformers import SentenceTransformer

            is_folder = Path(self.name).is_absolute()
            if is_folder and not (Path(self.name).is_dir() and pin_revision(self.name) == self.revision):
                raise InputError(f"The encoder in {self.name} is gone or has changed since training. Put it back.")
            try:
                self._model = SentenceTransformer(
                    self.name, revision=None if is_folder else self.revision, trust_remote_code=False
                )
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot load the encoder {self.name}: {str(error).splitlines()[0]}") from error
            self._model.max_seq_length = min(self._model.max_seq_length or self.max_tokens, self.max_tokens)
        return self._model
