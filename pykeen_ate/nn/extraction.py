"""Relation extraction by distant supervision: readers whose only teacher is the graph."""

import copy
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from pykeen_ate.arrays import distinct, join, pack, pair_keys, rank_in_groups
from pykeen_ate.errors import InputError
from pykeen_ate.mentions.negation import is_denied
from pykeen_ate.mentions.store import Mentions
from pykeen_ate.nn.reader import Reader
from pykeen_ate.nn.reader_inputs import ReaderInputs
from pykeen_ate.nn.support import Support
from pykeen_ate.progress import progress, stage
from pykeen_ate.text.resolve import load_vectorizer
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.vectorizer import Vectorizer
from pykeen_ate.text.word_states import WordEncoder
from pykeen_ate.text.word_vectors import WordVectors

__all__ = ["MIN_PAIRS", "RelationExtractor", "TooFewMentionsError"]

#: A reader needs at least so many pairs of entities that share a sentence and a fact.
MIN_PAIRS = 10
#: The share of the stated facts that the graph is taken to have. The loss of any other is bounded by ``-log(1 - it)``.
_COMPLETENESS = 0.9
#: The chance that the graph has a fact which its sentences do not state.
_UNSTATED = 1e-5
#: The states of the words that the readers learn from are all in memory: 1.5 KB each with the default encoder.
_MAX_TRAINING_WORDS, _MAX_TRAINING_ROWS = 750_000, 100_000
#: A long document is cut into passages of at most so many sentences, and a small corpus into at least so many passages.
_PASSAGE_SENTENCES, _MIN_PASSAGES = 32, 30
_BATCH_ROWS, _MIN_BATCHES, _MAX_EPOCHS = 256, 12, 20
_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 0.05
#: Training stops when an epoch lowers the held-out loss by less than this share of the first epoch's.
_MIN_GAIN = 0.005
#: So many rows are encoded at once, and of those so many are scored at once.
_ROWS_PER_CHUNK, _ROWS_PER_CALL = 8192, 512
_FILE = "reader.safetensors"


class TooFewMentionsError(InputError):
    """The sentences mention too few of the graph's facts to learn from."""


class RelationExtractor:
    """Says which facts some sentences state, with a :class:`~pykeen_ate.nn.reader.Reader` for each fold of a corpus.

    Each reader is trained on the other folds' documents, and stops on its own. So the documents that were learned
    from can be read too: a fact that the graph lacks was never shown as false to the reader that judges it. Any other
    document gets the readers' mean. A sentence that denies a link has the logit ``-inf``.

    :param vectorizer: gives the words' states: a sentence encoder, or word vectors, which get the paper's BiLSTM
    :param folds: how many readers. A single one stops on a fifth of the documents.
    :param whole_documents: as for :class:`~pykeen_ate.nn.reader_inputs.ReaderInputs`
    :param options: further keywords of the reader, such as ``pooling``
    """

    def __init__(
        self,
        vectorizer: Vectorizer,
        num_relations: int,
        *,
        folds: int = 3,
        whole_documents: bool = True,
        **options: Any,
    ) -> None:
        self.encoder, self.num_relations = WordEncoder(vectorizer), num_relations
        self.folds, self.whole_documents = folds, whole_documents
        self.options = {"context": "bilstm" if isinstance(vectorizer, WordVectors) else "convolution", **options}
        self.readers = nn.ModuleList()

    @property
    def device(self) -> torch.device:
        """Where the encoder and the readers compute."""
        return getattr(self.encoder.vectorizer, "device", torch.device("cpu"))

    def fit(self, mentions: Mentions, triples: np.ndarray, entities: TextTable | None, *, seed: int = 0) -> Support:
        """Learn from the facts, shape ``(n, 3)``, and give what these same sentences state.

        :raises TooFewMentionsError: if fewer than :data:`MIN_PAIRS` of the facts' pairs have a sentence
        """
        inputs = self.inputs(mentions, entities)
        held_out = self.train(inputs, triples, seed=seed)
        own = (self._score(inputs, rows, [reader]) for reader, rows in zip(self.readers, held_out, strict=True))
        others = self._stream(inputs, np.setdiff1d(np.arange(len(mentions)), np.concatenate(held_out)))
        return _support(mentions, itertools.chain(*own, others))

    def read(self, mentions: Mentions, entities: TextTable | None) -> Support:
        """Give the facts that the sentences of new documents state. Memory does not grow with their number."""
        return _support(mentions, self._stream(self.inputs(mentions, entities), np.arange(len(mentions))))

    def logits(self, mentions: Mentions, entities: TextTable | None) -> np.ndarray:
        """Score every row, to shape ``(rows, 2, relations)``: with its first entity as the head, and swapped."""
        logits = np.empty((len(mentions), 2, self.num_relations), dtype=np.float32)
        for rows, own in self._stream(self.inputs(mentions, entities), np.arange(len(mentions))):
            logits[rows] = own
        return logits

    def inputs(self, mentions: Mentions, entities: TextTable | None) -> ReaderInputs:
        """Give the maker of the readers' batches."""
        return ReaderInputs(self.encoder, mentions, entities, whole_documents=self.whole_documents)

    def train(self, inputs: ReaderInputs, triples: np.ndarray, *, seed: int = 0) -> list[np.ndarray]:
        """Train the readers, and give the rows that each was stopped on."""
        mentions, rng = inputs.mentions, np.random.default_rng(seed)
        teacher = _Teacher(inputs, np.asarray(triples), self.num_relations, self.device)
        passages = teacher.sample(rng)
        count = 5 if self.folds == 1 else self.folds
        if teacher.num_pairs < MIN_PAIRS or len(passages) < count:
            raise TooFewMentionsError(
                f"The {len(mentions.texts):,} sentences with two entities mention {teacher.num_pairs} of the graph's "
                f"linked pairs. That is too little to learn how a fact is worded: it takes {MIN_PAIRS} pairs in "
                f"{count} sentences, and hundreds to read well."
            )
        with stage("Encoding the sentences"):
            inputs.prepare(np.concatenate(passages))
        self.readers = nn.ModuleList()
        with stage("Training the reader"), torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng():
            for fold in range(self.folds):
                torch.manual_seed(int(rng.integers(2**31)))
                reader = Reader(self.encoder.dim, self.num_relations, **self.options).to(self.device)
                training = [rows for number, rows in enumerate(passages) if number % count != fold]
                self.readers.append(teacher.teach(reader, training, passages[fold::count], rng))
        return [np.sort(np.concatenate(passages[fold::count])) for fold in range(self.folds)]

    def _stream(self, inputs: ReaderInputs, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Score rows with all readers, holding the states of only one chunk of sentences."""
        if not len(self.readers):
            raise InputError("The reader is not trained yet. Call fit(mentions, triples, entities) first.")
        rows = rows[np.argsort(inputs.mentions.sentence[rows], kind="stable")]
        for start in progress(range(0, len(rows), _ROWS_PER_CHUNK), "Reading sentences"):
            inputs.clear()
            inputs.prepare(rows[start : start + _ROWS_PER_CHUNK])
            yield from self._score(inputs, rows[start : start + _ROWS_PER_CHUNK], list(self.readers))

    def _score(
        self, inputs: ReaderInputs, rows: np.ndarray, readers: Sequence[nn.Module]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows = rows[np.argsort(inputs.mentions.sentence[rows], kind="stable")]
        for start in range(0, len(rows), _ROWS_PER_CALL):
            part = rows[start : start + _ROWS_PER_CALL]
            batch = inputs.batch(part, np.zeros(len(part), dtype=bool), self.device)
            with torch.no_grad():
                logits = torch.stack([reader.to(self.device)(batch) for reader in readers]).mean(dim=0).cpu().numpy()
            logits[is_denied(inputs.mentions, part)] = -np.inf
            yield part, logits

    def with_relations(self, sources: np.ndarray) -> Self:
        """Give a copy for renumbered relations, from each one's old id. A new one has -1, and is never stated."""
        other = copy.copy(self)
        other.num_relations, other.readers = len(sources), copy.deepcopy(self.readers)
        for reader in other.readers:
            assert isinstance(reader, Reader)
            reader.renumber(torch.as_tensor(sources))
        return other

    def state(self) -> dict[str, Tensor]:
        """Give all that was learned, with the settings as the bytes of a JSON object."""
        reader = self.readers[0]
        assert isinstance(reader, Reader)
        content = {"folds": self.folds, "whole_documents": self.whole_documents, **reader.settings}
        weights = {key: weight.cpu().clone() for key, weight in self.readers.state_dict().items()}
        return weights | {"settings": torch.tensor(list(json.dumps(content).encode()), dtype=torch.uint8)}

    @classmethod
    def from_state(cls, vectorizer: Vectorizer, state: Mapping[str, Tensor]) -> Self:
        """Undo :meth:`state`."""
        weights = dict(state)
        settings = json.loads(bytes(weights.pop("settings").tolist()))
        state_dim = settings.pop("state_dim")
        extractor = cls(vectorizer, **settings)
        with torch.random.fork_rng([]):
            for _ in range(extractor.folds):
                extractor.readers.append(Reader(state_dim, extractor.num_relations, **extractor.options).eval())
        extractor.readers.load_state_dict(weights)
        return extractor

    def save(self, folder: Path) -> None:
        """Write the state and the vectorizer into a folder."""
        folder.mkdir(parents=True, exist_ok=True)
        self.encoder.vectorizer.save(folder)
        save_file(self.state(), folder / _FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what :meth:`save` wrote."""
        return cls.from_state(load_vectorizer(folder), load_file(folder / _FILE))


def _support(mentions: Mentions, scored: Iterator[tuple[np.ndarray, np.ndarray]]) -> Support:
    parts = [Support.of(mentions, logits, rows) for rows, logits in scored]
    return Support.merge([Support.empty(), *parts])[0]


class _Teacher:
    """Trains a reader on *bags*: the sentences of one passage that name the same two entities.

    A bag's logit is the log-sum-exp of its sentences', so one of them is enough to state a fact. Its label is whether
    the graph has that fact.
    """

    def __init__(self, inputs: ReaderInputs, triples: np.ndarray, num_relations: int, device: torch.device) -> None:
        self.inputs, self.num_relations, self.device = inputs, num_relations, device
        mentions = inputs.mentions
        positions, rows, swapped = mentions.find(triples[:, 0], triples[:, 2])
        order = np.argsort(rows, kind="stable")
        #: Sorted rows, and for each a direction and relation that the graph has.
        self.positives = rows[order], (swapped * num_relations + triples[positions, 1])[order]
        self.pairs = np.unique(pair_keys(mentions.first, mentions.second), return_inverse=True)[1]
        self.num_pairs = len(distinct(self.pairs[rows]))
        self.passages = _passages(mentions)[mentions.sentence]

    def sample(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Give the rows of some passages, in a random order that deals out those with a fact first."""
        mentions = self.inputs.mentions
        count = self.passages.max(initial=-1) + 1
        sizes = np.bincount(self.passages, minlength=count)
        sentences, rows = np.unique(mentions.sentence, return_index=True)
        words = np.bincount(self.passages[rows], np.diff(mentions.starts)[sentences], minlength=count)
        chosen = rng.permutation(np.flatnonzero(sizes))
        chosen = chosen[
            (words[chosen].cumsum() <= _MAX_TRAINING_WORDS) & (sizes[chosen].cumsum() <= _MAX_TRAINING_ROWS)
        ]
        chosen = chosen[np.argsort(~np.isin(chosen, self.passages[self.positives[0]]), kind="stable")]
        members = np.split(np.argsort(self.passages, kind="stable"), sizes.cumsum())
        return [members[passage] for passage in chosen]

    def teach(
        self, reader: Reader, training: list[np.ndarray], held_out: list[np.ndarray], rng: np.random.Generator
    ) -> nn.Module:
        """Train on some passages' rows, and give the moving average of the weights where it best fits others."""
        optimizer = torch.optim.AdamW(reader.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
        steps = len(list(_batches(training)))
        average = AveragedModel(reader, multi_avg_fn=get_ema_multi_avg_fn(1 - 2 / min(max(steps, 2), 200))).eval()
        losses: list[float] = []
        for _ in progress(range(_MAX_EPOCHS), "Training the reader", unit="epoch"):
            for rows in _batches([training[number] for number in rng.permutation(len(training))]):
                optimizer.zero_grad()
                self._loss(reader, rows).mean().backward()
                optimizer.step()
                average.update_parameters(reader)
            with torch.no_grad():
                losses.append(float(torch.cat([self._loss(average, rows) for rows in _batches(held_out)]).mean()))
            previous = min(losses[:-1], default=math.inf)
            if losses[-1] < previous:
                best = copy.deepcopy(average.module)
            if losses[-1] > previous - _MIN_GAIN * losses[0]:
                break
        return best

    def _loss(self, reader: nn.Module, rows: np.ndarray) -> Tensor:
        """Give each bag's negative log-likelihood, summed over both directions and all relations."""
        mentions = self.inputs.mentions
        # The same entity is the head in all of a bag's rows.
        swapped = mentions.first[rows] > mentions.second[rows]
        logits = reader(self.inputs.batch(rows, swapped, self.device))
        keys = pack(self.passages[rows], self.pairs[rows])
        _, firsts, bags = np.unique(keys, return_index=True, return_inverse=True)
        odds = logits.new_zeros(len(firsts), *logits.shape[1:])
        odds = odds.index_add(0, torch.as_tensor(bags, device=self.device), logits.clamp(max=30).exp())
        in_graph = _UNSTATED + _COMPLETENESS * odds / (1 + odds)
        labels = torch.as_tensor(self._labels(rows[firsts], swapped[firsts]), device=self.device)
        return -torch.where(labels, in_graph, 1 - in_graph).log().sum(dim=(1, 2))

    def _labels(self, rows: np.ndarray, swapped: np.ndarray) -> np.ndarray:
        positions, found = join(rows, self.positives[0])
        labels = np.zeros((len(rows), 2, self.num_relations), dtype=bool)
        labels.reshape(len(rows), -1)[positions, self.positives[1][found]] = True
        labels[swapped] = labels[swapped, ::-1]
        return labels


def _passages(mentions: Mentions) -> np.ndarray:
    """Number each sentence's passage: its document, or a part of that."""
    documents = pd.factorize(np.array(mentions.sources, dtype=object))[0]
    size = min(max(1, len(documents) // _MIN_PASSAGES), _PASSAGE_SENTENCES)
    order = np.argsort(documents, kind="stable")
    passages = np.empty(len(documents), dtype=np.int64)
    passages[order] = np.cumsum(rank_in_groups(documents[order]) % size == 0) - 1
    return passages


def _batches(passages: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Join passages' rows and cut them into batches. A small corpus gets smaller batches, and so enough steps."""
    rows = np.concatenate(passages)
    count = max(len(rows) // _BATCH_ROWS, min(_MIN_BATCHES, len(passages)))
    ends = np.cumsum([len(own) for own in passages])
    cuts = distinct(ends[ends.searchsorted(np.arange(1, count + 1) * len(rows) // count)])
    return iter(np.split(rows, cuts[:-1]))
