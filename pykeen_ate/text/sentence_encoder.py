"""Sentence vectors from a Hugging Face encoder. A text's vector depends on that text alone, bit for bit."""

import collections
import contextlib
import functools
import json
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import regex
import torch
from more_itertools import chunked

from pykeen_ate.cluster import in_order, on_cluster
from pykeen_ate.errors import InputError
from pykeen_ate.hardware import has_fast_bfloat16, has_fast_int8
from pykeen_ate.progress import progress, stage
from pykeen_ate.text.int8 import to_int8
from pykeen_ate.text.pretrained import default_prefix, full_name, load_pretrained, pin_revision
from pykeen_ate.text.vector_cache import VectorCache
from pykeen_ate.text.vectorizer import Vectorizer
from pykeen_ate.threads import count_workers, in_threads

__all__ = ["DEFAULT_ENCODER", "MULTILINGUAL_ENCODER", "SentenceEncoder"]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

FORMAT_VERSION = 2
#: What format 1 did, without recording it.
_FORMAT_1_SETTINGS = {"precision": "float32", "prefix": ""}

#: The word pieces of one batch on a CPU, by precision: the fewest at which it nears its full speed, since a single
#: text costs as much as a whole batch.
_CPU_BATCH_PIECES = {"float32": 256, "bfloat16": 512, "int8": 512}
_GPU_BATCH_PIECES = 8192
_BATCHES_PER_COMMIT = 32
_TEXTS_PER_COUNT, _TEXTS_PER_SHARD = 512, 8192
#: Fewer new texts than this are not worth a line in the log.
_TEXTS_FOR_A_STAGE = 32

_WORD = regex.compile(r"[\p{L}\p{N}]")
#: The threads of a Dask worker share an encoder, and a tokenizer serves one at a time.
_WORKER_LOCK = threading.Lock()


class SentenceEncoder(Vectorizer):
    """A frozen Hugging Face encoder with its own pooling (the mean, if it declares none).

    The weights load at the first text that is not in the cache. Code that comes with a model is never run.

    A run keeps its precision on any machine, though another processor or version of PyTorch may round differently. It
    refuses an encoder's folder that has changed.

    :param name: a name on the hub, or a folder
    :param revision: a commit on the hub; by default the current one
    :param max_tokens: texts are cut after so many word pieces
    :param precision: ``"float32"``, ``"bfloat16"`` or ``"int8"``. By default the English encoder uses int8 where
        that is native. Failing that, both default encoders use bfloat16 where that is.
    :param prefix: put before each text; by default ``"query: "`` for E5, and otherwise the model's own prompt
    :param device: by default a GPU if there is one
    :param scheduler: the address of a Dask scheduler whose workers do the encoding. A saved encoder does not keep it.
    """

    FILE = "encoder.json"

    def __init__(
        self,
        name: str = DEFAULT_ENCODER,
        revision: str | None = None,
        max_tokens: int = 128,
        *,
        precision: str | None = None,
        prefix: str | None = None,
        device: str | torch.device | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.scheduler = scheduler
        precision = precision or _default_precision(name, self.device)
        if precision not in _CPU_BATCH_PIECES:
            raise InputError(f"An encoder's precision is 'float32', 'bfloat16' or 'int8', not {precision!r}.")
        self.name, self.revision = full_name(name), revision or pin_revision(name)
        self.max_tokens, self.precision = max_tokens, precision
        self.prefix = default_prefix(name) if prefix is None else prefix
        self._model: Any = None

    def __repr__(self) -> str:
        return f"SentenceEncoder({self.name}@{self.revision[:8]}, {self.precision})"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_model": None}

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that rebuild this encoder on any machine."""
        return {key: getattr(self, key) for key in ("name", "revision", "max_tokens", "precision", "prefix")}

    @property
    def dim(self) -> int:
        return len(self._look_up(["width"])["width"])

    def to(self, device: str | torch.device) -> Self:
        self.device = torch.device(device)
        if self._model is not None:
            self._model.to(self.device)
        return self

    def save(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **self.settings}
        (folder / self.FILE).write_text(json.dumps(content), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, *, device: str | torch.device | None = None) -> Self:
        """Read what :meth:`save` wrote."""
        settings = json.loads((folder / cls.FILE).read_text(encoding="utf-8"))
        if settings.pop("format_version", 1) > FORMAT_VERSION:
            raise InputError(f"{folder / cls.FILE} is from a newer pykeen_ate. Upgrade to read it.")
        return cls(**_FORMAT_1_SETTINGS | settings, device=device)

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        known = np.array([bool(_WORD.search(text)) for text in texts], dtype=bool)
        rows = np.flatnonzero(known).tolist()
        found = self._look_up([texts[row] for row in rows])
        width = len(found[texts[rows[0]]]) if rows else self.dim
        vectors = np.zeros((len(texts), width), dtype=np.float32)
        for row in rows:
            vectors[row] = found[texts[row]]
        return vectors, known

    def _look_up(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        # Each kind of processor rounds in its own way, and several may share a home folder.
        processor = torch.backends.cpu.get_cpu_capability() if self.device.type == "cpu" else self.device.type
        scheduler = self.scheduler if len(texts) >= _TEXTS_FOR_A_STAGE else None
        cache = VectorCache(self.settings | {"processor": "cluster" if scheduler else processor})
        found = cache.read(texts)
        missing = [text for text in dict.fromkeys(texts) if text not in found]
        logged = stage(f"Encoding {len(missing):,} texts") if len(missing) >= _TEXTS_FOR_A_STAGE else None
        with logged or contextlib.nullcontext(), progress(None, "Encoding", total=len(missing), unit="text") as bar:
            for vectors in self._distribute(missing, scheduler) if scheduler and missing else self._compute(missing):
                cache.write(vectors)
                found.update(vectors)
                bar.update(len(vectors))
        if len(missing) >= _TEXTS_PER_SHARD:
            self._model = None  # training comes next, and needs the memory
        return found

    def _distribute(self, texts: Sequence[str], scheduler: str) -> Iterator[dict[str, np.ndarray]]:
        # Texts that are alike in length fill their batches.
        shards = enumerate(chunked(sorted(texts, key=len), _TEXTS_PER_SHARD))
        with on_cluster(scheduler, _ShardEncoder(self.settings)) as (submit, capacity):
            yield from (vectors for _, vectors in in_order(submit, capacity, shards))

    def _compute(self, texts: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
        """Encode texts, and yield their vectors in portions.

        A matrix product rounds differently at another shape. So a batch holds texts of one length, and that length
        alone decides how many: repeats fill the last batch. Products of integers do not round, and need no repeats.
        """
        batch_pieces = _CPU_BATCH_PIECES[self.precision] if self.device.type == "cpu" else _GPU_BATCH_PIECES
        portions = []
        for length, group in self._group_by_length(texts).items():
            batch_size = max(1, batch_pieces // length)
            portions += [(portion, batch_size) for portion in chunked(group, batch_size * _BATCHES_PER_COMMIT)]
        # Another encoder may change its own state while it reads.
        is_shared = self.device.type == "cpu" and self.name in (DEFAULT_ENCODER, MULTILINGUAL_ENCODER)
        return in_threads(lambda x: self._encode_portion(*x), portions, count_workers() if is_shared else 1)

    def _encode_portion(self, texts: list[str], batch_size: int) -> dict[str, np.ndarray]:
        is_exact = self.precision == "int8" and has_fast_int8(self.device)
        vectors = self._load().encode(
            texts if is_exact else texts + texts[:1] * (-len(texts) % batch_size),
            prompt=self.prefix or None,
            batch_size=batch_size,
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        return dict(zip(texts, vectors[: len(texts)].float().cpu().numpy(), strict=True))

    def _group_by_length(self, texts: Sequence[str]) -> dict[int, list[str]]:
        groups = collections.defaultdict(list)
        # Texts that are alike in characters need little padding here.
        for portion in chunked(sorted(texts, key=len), _TEXTS_PER_COUNT):
            model = self._load()
            prompt = self.prefix or model.prompts.get(model.default_prompt_name)
            mask = model.preprocess(portion, prompt=prompt).get("attention_mask")
            # A static embedding model has no mask, as it reads each text on its own.
            lengths = [1] * len(portion) if mask is None else mask.sum(dim=1).clamp_min(1).tolist()
            for text, length in zip(portion, lengths, strict=True):
                groups[length].append(text)
        return groups

    def _load(self) -> Any:
        if self._model is None:
            from sentence_transformers.base.modules import Transformer

            model = load_pretrained(self.name, self.revision, str(self.device))
            if isinstance(model[0], Transformer):
                model.max_seq_length = min(model.max_seq_length or self.max_tokens, self.max_tokens)
                if model.tokenizer.pad_token is None:  # GPT-2 has none, and the tokenizer asks for one
                    model.tokenizer.pad_token = model.tokenizer.eos_token
            self._model = model.to(torch.bfloat16 if self.precision == "bfloat16" else torch.float32)
            if self.precision == "int8":
                to_int8(model)
        return self._model


def _default_precision(name: str, device: torch.device) -> str:
    """Choose the fastest precision that was measured to cost this encoder no accuracy."""
    if name == DEFAULT_ENCODER and has_fast_int8(device):
        return "int8"
    return "bfloat16" if name in (DEFAULT_ENCODER, MULTILINGUAL_ENCODER) and has_fast_bfloat16(device) else "float32"


class _ShardEncoder:
    """Encodes on a worker's own device, and loads the weights once."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings,)

    @functools.cached_property
    def _encoder(self) -> SentenceEncoder:
        return SentenceEncoder(**self.settings)

    def __call__(self, texts: list[str]) -> dict[str, np.ndarray]:
        with _WORKER_LOCK:
            return {text: vector for part in self._encoder._compute(texts) for text, vector in part.items()}
