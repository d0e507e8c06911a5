"""A small network that reads the words around a mention, and says which relation it expresses."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.arrays import join
from pykeen_ate.fusion.spaces import row_products
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.graph import Graph
from pykeen_ate.hardware import linear
from pykeen_ate.mentions import Kind, Mentions
from pykeen_ate.mentions.stems import translate_words
from pykeen_ate.progress import progress

__all__ = ["MentionReader"]

_WORD_DIM, _TEXT_DIM, _NUM_WORDS, _NUM_SLOTS, _NUM_FACTS = 12, 32, 4000, 12, 17
_MAX_EXAMPLES, _BATCH_SIZE, _ROWS_PER_CHUNK = 400_000, 512, 4096
_OUTSIDE, _RARE = 0, 1


class MentionReader(nn.Module):
    """Gives, for a row of the mentions and each directed relation, the logit that it links the row's two entities.

    It sees the neighbouring words, where the name stands, how ambiguous and frequent it is, and the two entities' text
    vectors, but never their ids. Its negatives are the other pairs that are mentioned.

    :param mentions: the training-time mentions, whose most frequent words get a vector
    :param num_relations: counting each direction
    """

    def __init__(self, mentions: Mentions, num_relations: int, *, dim: int = 48) -> None:
        super().__init__()
        counts = np.bincount(mentions.tokens, minlength=len(mentions.words))
        frequent = np.argsort(-counts, kind="stable")[: min(_NUM_WORDS, int((counts >= 10).sum()))]
        # The last entry serves the words that new entities bring.
        self._word_ids = np.full(len(counts) + 1, _RARE)
        self._word_ids[frequent] = 2 + np.arange(len(frequent))
        self.words = nn.Parameter(0.1 * torch.randn(2 + len(frequent), _WORD_DIM))
        width = _NUM_SLOTS * _WORD_DIM + 3 * _TEXT_DIM + _NUM_FACTS
        self.layers = nn.Sequential(nn.Linear(width, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim), nn.ReLU())
        self.output = nn.Linear(dim, num_relations)
        self.requires_grad_(False)  # the caller's training loop must not move it

    def find_words(self, mentions: Mentions, other: "MentionReader", others: Mentions) -> np.ndarray:
        """Give, for each of this reader's word vectors, the row of that word in another reader with other mentions."""
        theirs = other._word_ids[translate_words(mentions.words, {word: n for n, word in enumerate(others.words)})]
        rows = np.full(len(self.words), _RARE)
        rows[self._word_ids[:-1]], rows[_RARE], rows[_OUTSIDE] = theirs, _RARE, _OUTSIDE
        return rows

    def _describing(self, text: Text) -> Callable[[np.ndarray], tuple[Tensor, Tensor]]:
        """Give what turns rows into their neighbouring words, shape ``(rows, slots)``, and the numbers that follow."""
        assert text.encoded is not None
        m, vectors = text.mentions, text.encoded.vectors[:, :_TEXT_DIM]
        marks = {mark: np.flatnonzero(m.tokens == m.words.index(mark)) for mark in ';"()' if mark in m.words}

        def describe(rows: np.ndarray) -> tuple[Tensor, Tensor]:
            sentence, first, second = m.sentence[rows], m.first[rows], m.second[rows]
            first_start, first_end, start, end = (
                x[rows] for x in (m.first_start, m.first_end, m.second_start, m.second_end)
            )
            offset = m.starts[sentence]
            length = m.starts[sentence + 1] - offset
            around = [start - 3, start - 2, start - 1, start, end - 1, end, end + 1, end + 2]
            slots = np.stack([*around, first_start - 1, first_end, first_end + 1, length - 1], axis=1)
            ids = self._word_ids.take(m.tokens.take(offset[:, None] + slots, mode="clip"), mode="clip")
            words = np.where((slots >= 0) & (slots < length[:, None]), ids, _OUTSIDE)

            def count_before(mark: str) -> np.ndarray:
                places = marks.get(mark, offset[:0])
                return places.searchsorted(offset + start) - places.searchsorted(offset)

            cosines = row_products(text.vectors, first, text.vectors, second)
            gap = np.maximum(start - first_end, first_start - end)
            counts = (m.senses[rows], m.frequency[rows], m.name_rank[rows], start, length - end, end - start, gap)
            flags = (*(m.kinds[sentence] == kind for kind in Kind), m.nested[rows], end - start == length)
            flags += (start < first_start, count_before('"') % 2, count_before("(") > count_before(")"))
            logs = (np.log1p(x) / 2 for x in (*counts, count_before(";")))
            facts = torch.from_numpy(np.stack([*logs, *flags, 4 * cosines], axis=1, dtype=np.float32))
            ends = torch.from_numpy(np.concatenate([first, second])).to(vectors.device)
            one, other = _leading(vectors.index_select(0, ends)).to(self.words).tensor_split(2)
            numbers = torch.cat([one, other, one * other, facts.to(one)], dim=1)
            return torch.from_numpy(words).to(one.device), numbers

        return describe

    def _hidden(self, words: Tensor, numbers: Tensor) -> Tensor:
        """Give the states, in the precision of ``numbers``."""
        hidden = torch.cat([F.embedding(words, self.words).flatten(1).to(numbers), numbers], dim=1)
        for layer in self.layers:
            hidden = _through(layer, hidden) if isinstance(layer, nn.Linear) else layer(hidden)
        return hidden

    def reading(self, text: Text) -> Callable[[np.ndarray], Tensor]:
        """Give what turns rows of the text's mentions into their states, shape ``(rows, dim)``."""
        describe = self._describing(text)

        @torch.no_grad()
        def read(rows: np.ndarray) -> Tensor:
            states = self.words.new_empty(len(rows), self.output.in_features)
            for start in range(0, len(rows), _ROWS_PER_CHUNK):
                chunk = slice(start, start + _ROWS_PER_CHUNK)
                words, numbers = describe(rows[chunk])
                # States are cached, and in float32 a row's rounding would depend on the rows that came with it.
                states[chunk] = self._hidden(words, numbers.double())
            return states

        return read

    def logits(self, states: Tensor, relations: Tensor) -> Tensor:
        """Score ``(n, dim)`` states, each for a relation directed from the row's first entity to its second."""
        return torch.linalg.vecdot(states, self.output.weight.index_select(0, relations)) + self.output.bias[relations]

    def chances(self, states: Tensor) -> Tensor:
        """Give the probabilities of all directed relations, shape ``(n, relations)``, in float64 as for the states."""
        return _through(self.output, states.double()).sigmoid_()

    @torch.enable_grad()
    def fit(self, text: Text, edges: Graph, *, epochs: int = 3) -> None:
        """Learn from the training edges: from each row that has one, and from a new sample of the others each epoch."""
        mentions = text.mentions
        found, linked_rows, swapped = mentions.find(edges.anchors, edges.targets)
        order = np.argsort(linked_rows[~swapped])
        linked_rows, relations = linked_rows[~swapped][order], edges.relations[found[~swapped][order]]
        linked = torch.from_numpy(np.bincount(linked_rows, minlength=len(mentions)) > 0)
        with torch.no_grad():
            counts = np.bincount(relations, minlength=self.output.out_features)
            self.output.bias.copy_(torch.from_numpy(np.log((counts + 0.1) / (len(mentions) + 1))))
        if not linked.any():
            return
        shares = [min(1.0, _MAX_EXAMPLES / max(1, int(group.sum()))) for group in (linked, ~linked)]
        chance = torch.where(linked, shares[0], shares[1])
        describe = self._describing(text)
        self.requires_grad_(True)
        batch_size = max(32, min(_BATCH_SIZE, int(chance.sum()) // 200))
        optimizer = torch.optim.AdamW(self.parameters(), lr=4e-3, weight_decay=0.05, fused=True)
        for epoch in progress(range(epochs), "Mention reader"):
            sample = (torch.rand(len(chance)) < chance).nonzero().squeeze(1)
            batches = sample[torch.randperm(len(sample))].split(batch_size)
            for step, rows in enumerate(batches):
                optimizer.param_groups[0]["lr"] = 4e-3 * (1 - (epoch + step / len(batches)) / epochs)
                logits = self.output(self._hidden(*describe(rows.numpy())))
                labels = torch.zeros_like(logits)
                positions, found = join(rows.numpy(), linked_rows)
                labels[positions, relations[found]] = 1
                weights = (1 / chance[rows]).unsqueeze(1).to(logits.device)
                optimizer.zero_grad()
                F.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum").div(len(rows)).backward()
                optimizer.step()
        self.requires_grad_(False).zero_grad()


def _through(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, layer.weight.to(x), layer.bias.to(x))


def _leading(text: Tensor) -> Tensor:
    """Bring the strongest principal components to about unit scale."""
    return F.pad(5 * text.float(), (0, _TEXT_DIM - text.shape[1]))
