"""From rows of mentions to the tensors that the reader takes."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pykeen_ate.arrays import distinct, pack, pair_keys, to_starts
from pykeen_ate.mentions.store import Kind, Mentions
from pykeen_ate.mentions.tagging import window
from pykeen_ate.nn.attention import TextVectors
from pykeen_ate.nn.reader import ReaderInput, Zone
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.tokens import token_offsets
from pykeen_ate.text.word_states import WordEncoder

__all__ = ["ReaderInputs"]


class ReaderInputs:
    """Makes batches of some mentions. Each text is encoded when it is first needed, and kept until :meth:`clear`.

    :param entities: the table whose positions the mentions' ids are; without it, no description is read
    :param whole_documents: whether the mentions are all that their documents have. Then the reader is also told how
        prominent each entity is in its document. Otherwise a row's input depends on no other row.
    :param mention_words: how much of a mention is read, around the two names
    :param description_words: how much of "name, description" is read
    """

    def __init__(
        self,
        encoder: WordEncoder,
        mentions: Mentions,
        entities: TextTable | None,
        *,
        whole_documents: bool = False,
        mention_words: int = 40,
        description_words: int = 16,
    ) -> None:
        self.encoder, self.mentions, self.entities, self.whole_documents = encoder, mentions, entities, whole_documents
        self.mention_words, self.description_words = mention_words, description_words
        self._states: dict[str, Tensor] = {}
        self._descriptions: dict[int, str] = {}

    def clear(self) -> None:
        """Free the states."""
        self._states.clear()

    def prepare(self, rows: np.ndarray) -> None:
        """Encode the texts of many rows at once, which is faster than batch by batch."""
        entities = distinct(np.concatenate([self.mentions.first[rows], self.mentions.second[rows]]))
        self._look_up(distinct(self.mentions.sentence[rows]), entities)

    def batch(self, rows: np.ndarray, swapped: np.ndarray, device: torch.device | str = "cpu") -> ReaderInput:
        """Give some rows, shape ``(batch,)``. Where ``swapped`` is ``True``, the head is the row's second entity."""
        mentions = self.mentions
        ends = np.stack([mentions.first[rows], mentions.second[rows]], axis=1)
        counts = self._entity_counts(rows)
        ends[swapped], counts[swapped] = ends[swapped, ::-1], counts[swapped, ::-1]
        sentences, sentence_numbers = np.unique(mentions.sentence[rows], return_inverse=True)
        entities, entity_numbers = np.unique(ends, return_inverse=True)
        states = self._look_up(sentences, entities)
        lengths = np.array([len(own) for own in states])
        starts = to_starts(lengths)

        def words(texts: np.ndarray, places: np.ndarray) -> np.ndarray:
            is_real = places < lengths[texts, None]
            return np.where(is_real, starts[texts, None] + places, -1)[:, : is_real.sum(axis=1).max()]

        places, zones = self._places(rows)
        mention = words(sentence_numbers, places)
        described = len(sentences) + entity_numbers.reshape(ends.shape)
        head, tail = (words(own, np.arange(self.description_words)) for own in described.T)
        first_is_left = mentions.first_end[rows] <= mentions.second_start[rows]
        return ReaderInput(
            states=torch.cat(states).to(device).float(),
            lengths=lengths.tolist(),
            words=TextVectors(*(torch.as_tensor(own, device=device) for own in (head, mention, tail))),
            zones=torch.as_tensor(zones[:, : mention.shape[1]], device=device),
            head_is_left=torch.as_tensor(first_is_left != swapped, device=device),
            pair_counts=torch.as_tensor(self._pair_counts(rows), device=device),
            entity_counts=torch.as_tensor(counts, device=device),
        )

    def _look_up(self, sentences: np.ndarray, entities: np.ndarray) -> list[Tensor]:
        texts = [self.mentions.texts[sentence] for sentence in sentences.tolist()]
        texts += [self._description(entity) for entity in entities.tolist()]
        if missing := [text for text in dict.fromkeys(texts) if text not in self._states]:
            self._states.update(zip(missing, self.encoder.encode(missing, self.mentions.language), strict=True))
        return [self._states[text] for text in texts]

    def _description(self, entity: int) -> str:
        if entity not in self._descriptions:
            passage = "" if self.entities is None else self.entities[entity].passage
            words = token_offsets(passage, self.mentions.language)[: self.description_words]
            self._descriptions[entity] = passage[: words[-1][1]] if words else "?"
        return self._descriptions[entity]

    def _spans(self, rows: np.ndarray) -> np.ndarray:
        """Give the start and end of the left name, then of the right one, shape ``(rows, 4)``."""
        mentions = self.mentions
        bounds = (mentions.first_start, mentions.first_end, mentions.second_start, mentions.second_end)
        return np.sort(np.stack([own[rows] for own in bounds], axis=1), axis=1).astype(np.int64)

    def _lengths(self, rows: np.ndarray) -> np.ndarray:
        sentences = self.mentions.sentence[rows]
        return self.mentions.starts[sentences + 1] - self.mentions.starts[sentences]

    def _places(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Choose the words to read. Give their places in the sentence and their zones, shape ``(rows, words)``."""
        spans = self._spans(rows)
        places = window(spans[:, 0], spans[:, 2], self._lengths(rows), self.mention_words)
        return places, Zone.BEFORE + (places[:, :, None] >= spans[:, None, :]).sum(axis=2)

    def _pair_counts(self, rows: np.ndarray) -> np.ndarray:
        mentions, spans, lengths = self.mentions, self._spans(rows), self._lengths(rows)
        kinds = mentions.kinds[mentions.sentence[rows]]
        words = [spans[:, 0], spans[:, 2] - spans[:, 1], lengths - spans[:, 3]]
        own = [*(np.log1p(count) - 2 for count in words), kinds == Kind.NAME, kinds == Kind.DESCRIPTION]
        return np.column_stack([*own, self._in_documents[0][rows]]).astype(np.float32)

    def _entity_counts(self, rows: np.ndarray) -> np.ndarray:
        """Describe each row's first and second entity, shape ``(rows, 2, counts)``."""
        mentions = self.mentions
        lengths = [mentions.first_end[rows] - mentions.first_start[rows]]
        lengths.append(mentions.second_end[rows] - mentions.second_start[rows])
        # How doubtful a name is was recorded for the second entity only.
        doubts = [np.log(mentions.senses[rows].clip(min=1)), np.log1p(mentions.frequency[rows]) / 3]
        doubts += [mentions.name_rank[rows] > 0, mentions.nested[rows], np.log1p(mentions.name_rank[rows])]
        counts = [
            np.column_stack(
                [
                    np.log1p(length) - 1,
                    length == 0,
                    *(doubt * is_second for doubt in doubts),
                    self._in_documents[1][rows, is_second],
                ]
            )
            for is_second, length in enumerate(lengths)
        ]
        return np.stack(counts, axis=1).astype(np.float32)

    @cached_property
    def _in_documents(self) -> tuple[np.ndarray, np.ndarray]:
        """Count within each row's document: for its pair, shape ``(rows, 5)``, and entities, ``(rows, 2, 3)``."""
        mentions, size = self.mentions, len(self.mentions)
        if not self.whole_documents:
            return np.broadcast_to(0, (size, 5)), np.broadcast_to(0, (size, 2, 3))
        sentences = pd.DataFrame({"document": pd.factorize(np.array(mentions.sources, dtype=object))[0]})
        documents = sentences["document"].to_numpy()[mentions.sentence]
        by_document = sentences.groupby("document")["document"]
        sizes = by_document.transform("size").to_numpy()[mentions.sentence]
        progress = (by_document.cumcount().to_numpy()[mentions.sentence] + 1) / sizes
        is_opening = mentions.offsets[mentions.sentence] == 0

        ends = pack(np.tile(documents, 2), np.concatenate([mentions.first, mentions.second]))
        entities = pd.DataFrame({"sentence": np.tile(mentions.sentence, 2), "opens": np.tile(is_opening, 2)})
        named = entities.groupby(ends)["sentence"].transform("nunique").to_numpy()
        opens = entities.groupby(ends)["opens"].transform("max").to_numpy()
        of_entities = np.column_stack([np.log(named), named / np.tile(sizes, 2), opens])

        pairs = pd.Series(documents).groupby([documents, pair_keys(mentions.first, mentions.second)])
        crowd = np.bincount(mentions.sentence)[mentions.sentence]
        of_pairs = [is_opening, progress, progress == 1, np.log(pairs.transform("size")), np.log(crowd) - 1.5]
        return np.column_stack(of_pairs), of_entities.reshape(2, size, 3).swapaxes(0, 1)
