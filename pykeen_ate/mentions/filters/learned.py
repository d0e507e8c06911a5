"""A filter that learns each relation's wording from the sentences of its training triples."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.filters.base import RelationFilter, WordLookup, chunks
from pykeen_ate.mentions.filters.examples import best_f1_threshold
from pykeen_ate.mentions.store import Mentions
from pykeen_ate.text.table import TextTable

if TYPE_CHECKING:
    from pykeen_ate.nn.extraction import RelationExtractor
    from pykeen_ate.nn.support import Support
    from pykeen_ate.text.resolve import VectorSource

__all__ = ["LearnedFilter"]

#: It learns from at most so many rows of training pairs, and as many others.
_MAX_ROWS = 50_000
#: The threshold that keeps every sentence but a denial, and the logit of that.
_KEEP_ALL, _DENIED = -50, -100
_READER_FOLDER = "reader"


class LearnedFilter(RelationFilter):
    """Keeps the sentences in which the :class:`~pykeen_ate.nn.reader.Reader` finds the relation.

    It needs no names of relations, so it also suits ``P19`` or ``_hypernym``. The margin is the reader's logit minus a
    threshold, which is set on held-out documents. With too few mentioned triples to learn from, it keeps everything.

    :param encoder: a Hugging Face encoder; or, with no download, ``"skipgram"`` or a file of word vectors. By default
        it is an encoder that suits the text's language.
    :param recall: The share of a relation's mentioned training pairs that keep a sentence. By default one threshold
        gives the best F1 over all relations instead, which is strict where most mentioned pairs are unrelated.
    :param min_pairs: With a ``recall``, a relation that has fewer mentioned training pairs keeps everything.
    """

    def __init__(
        self, *, encoder: "VectorSource | None" = None, recall: float | None = None, min_pairs: int = 5
    ) -> None:
        super().__init__()
        if recall is not None and not 0 < recall <= 1:
            raise InputError(f"recall is a share, above 0 and up to 1, not {recall}.")
        self.encoder, self.recall, self.min_pairs = encoder, recall, min_pairs
        self.extractor: RelationExtractor | None = None
        #: The mentions that were last asked about, and the logits of those of their rows that were read.
        self._read: tuple[Mentions | None, dict[int, np.ndarray]] = None, {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_read": (None, {})}

    def settings(self) -> dict[str, Any]:
        return {"encoder": self.encoder, "recall": self.recall, "min_pairs": self.min_pairs}

    def _fit(
        self,
        mentions: Mentions,
        triples: np.ndarray,
        relations: TextTable,
        word_vectors: WordLookup | None,
        rng: np.random.Generator,
    ) -> dict[str, dict[str, np.ndarray]]:
        # The reader is a PyKEEN part, and PyKEEN may be half built when this module is imported.
        from pykeen_ate.nn.extraction import RelationExtractor, TooFewMentionsError
        from pykeen_ate.text.resolve import make_vectorizer
        from pykeen_ate.text.word_vectors import WordVectors

        self.extractor, self._read = None, (None, {})
        sample = mentions.subset(_sample(mentions, triples, rng))
        mentioned = np.unique(triples[sample.find(triples[:, 0], triples[:, 2])[0]], axis=0)
        vectorizer = make_vectorizer(self.encoder, sample.texts)
        folds = 2 if isinstance(vectorizer, WordVectors) else 3  # the BiLSTM is slow
        extractor = RelationExtractor(vectorizer, len(relations), folds=folds, whole_documents=False)
        with contextlib.suppress(TooFewMentionsError):
            support = extractor.fit(sample, triples, None, seed=int(rng.integers(2**31)))
            self.extractor = extractor
            return {"thresholds": {"threshold": self._thresholds(support, mentioned, len(relations))}}
        return {}

    def _thresholds(self, support: "Support", mentioned: np.ndarray, num_relations: int) -> np.ndarray:
        """Set each relation's threshold by the best sentences of the mentioned triples, shape ``(n, 3)``."""
        thresholds = np.full(num_relations, _KEEP_ALL, dtype=np.float32)
        is_true = support.is_among(mentioned)
        if self.recall is None:
            if is_true.any():
                thresholds[:] = best_f1_threshold(support.best, is_true, np.ones(len(is_true)))
            return thresholds
        for relation, count in enumerate(np.bincount(mentioned[:, 1])):
            best = -np.sort(-support.best[is_true & (support.triples[:, 1] == relation)])
            wanted = int(np.ceil(self.recall * count))
            if count >= self.min_pairs and 0 < wanted <= len(best):
                thresholds[relation] = best[wanted - 1]
        return thresholds

    def _margins(self, mentions: Mentions, rows: np.ndarray) -> np.ndarray:
        """Read some rows, to shape ``(rows, 2, relations)``."""
        assert self.extractor is not None
        logits = self.extractor.logits(mentions.subset(rows), None)
        return logits.clip(min=_DENIED) - self._fitted_tables()["thresholds"]["threshold"]

    def _margin(self, mentions: Mentions, rows: np.ndarray, swapped: np.ndarray, relations: np.ndarray) -> np.ndarray:
        if self.extractor is None or not len(rows):
            return np.zeros(len(rows), dtype=np.float32)
        if self._read[0] is not mentions:
            self._read = mentions, {}
        read = self._read[1]
        distinct, positions = np.unique(rows, return_inverse=True)
        if unread := [row for row in distinct.tolist() if row not in read]:
            read.update(zip(unread, self._margins(mentions, np.array(unread)), strict=True))
        return np.stack([read[row] for row in distinct.tolist()])[positions, swapped.astype(int), relations]

    def best_margin(self, mentions: Mentions, rows: np.ndarray) -> np.ndarray:
        self._fitted_tables()
        best = np.zeros(len(rows), dtype=np.float32)
        if self.extractor is not None:
            order = np.argsort(mentions.sentence[rows], kind="stable")  # so that a sentence is encoded once
            for chunk in chunks(len(rows)):
                best[order[chunk]] = self._margins(mentions, rows[order[chunk]]).max(axis=(1, 2))
        return best

    def save(self, folder: str | Path) -> None:
        super().save(folder)
        if self.extractor is not None:
            self.extractor.save(Path(folder, _READER_FOLDER))

    def load_tables(self, folder: str | Path, names: list[str]) -> Self:
        from pykeen_ate.nn.extraction import RelationExtractor

        self.extractor = RelationExtractor.load(Path(folder, _READER_FOLDER)) if names else None
        return super().load_tables(folder, names)


def _sample(mentions: Mentions, triples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Choose the rows to learn from, sorted."""
    is_linked = np.zeros(len(mentions), dtype=bool)
    is_linked[mentions.find(triples[:, 0], triples[:, 2])[1]] = True
    chosen = [rng.permutation(np.flatnonzero(kind))[:_MAX_ROWS] for kind in (is_linked, ~is_linked)]
    return np.sort(np.concatenate(chosen))
