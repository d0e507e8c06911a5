"""The stems that a model reads, numbered."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from pykeen_ate.text.language import ENGLISH, detect_language
from pykeen_ate.text.tokens import stem, tokenize

__all__ = ["HEAD_TAG", "PADDING", "TAIL_TAG", "UNKNOWN", "Vocabulary"]

PADDING = -1
UNKNOWN, HEAD_TAG, TAIL_TAG = range(3)
_SPECIAL = ["[unknown]", "[head]", "[tail]"]


@dataclasses.dataclass(frozen=True, repr=False)
class Vocabulary:
    """Three special tokens, then stems by falling count."""

    stems: list[str]
    #: Each stem's most frequent spelling, by which unstemmed vectors and transformers know it.
    forms: list[str]
    counts: list[int]
    language: str = ENGLISH

    FILE = "vocabulary.json"

    def __len__(self) -> int:
        return len(self.stems)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)} stems)"

    @classmethod
    def from_texts(cls, texts: Sequence[str], language: str | None = None) -> Self:
        """Count the stems of some texts, by default in the language that they are found to have."""
        language = language or detect_language(texts)
        words = collections.Counter(word for text in texts for word in tokenize(text, language)).most_common()
        counts: collections.Counter[str] = collections.Counter()
        forms: dict[str, str] = {}
        for (word, count), word_stem in zip(words, stem([word for word, _ in words], language), strict=True):
            counts[word_stem] += count
            forms.setdefault(word_stem, word)
        stems = [word_stem for word_stem, _ in counts.most_common()]
        return cls(
            stems=_SPECIAL + stems,
            forms=_SPECIAL + [forms[word_stem] for word_stem in stems],
            counts=[0] * len(_SPECIAL) + [counts[word_stem] for word_stem in stems],
            language=language,
        )

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word_stem: id_ for id_, word_stem in enumerate(self.stems)}

    def ids(self, stems: Iterable[str]) -> list[int]:
        """Number stems."""
        return [self._ids.get(word_stem, UNKNOWN) for word_stem in stems]

    def encode(self, texts: Sequence[str], max_tokens: int) -> np.ndarray:
        """Number the first tokens of each text, shape ``(texts, max_tokens)``. An empty text is one unknown word."""
        tokens = np.full((len(texts), max_tokens), PADDING, dtype=np.int64)
        for row, text in zip(tokens, texts, strict=True):
            ids = self.ids(stem(tokenize(text, self.language)[:max_tokens], self.language)) or [UNKNOWN]
            row[: len(ids)] = ids
        return tokens

    def save(self, folder: Path) -> None:
        """Write into an existing folder."""
        (folder / self.FILE).write_text(json.dumps(dataclasses.asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what :meth:`save` wrote."""
        return cls(**json.loads((folder / cls.FILE).read_text(encoding="utf-8")))
