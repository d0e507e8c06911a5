"""The reader: from a mention and its two entities' descriptions to the relations that it states."""

import enum
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.errors import InputError
from pykeen_ate.nn.attention import MeanPooling, MutualAttention, TextVectors, TokenStates
from pykeen_ate.nn.encoders import without_onednn

__all__ = ["ENTITY_COUNTS", "PAIR_COUNTS", "Reader", "ReaderInput", "Reading", "Zone"]

#: How many numbers describe a mention's pair, and each of its entities, without reading a word.
PAIR_COUNTS, ENTITY_COUNTS = 10, 10


class Zone(enum.IntEnum):
    """Where a word of a mention stands, seen from the two entities' names."""

    BEFORE = 0
    LEFT = 1
    BETWEEN = 2
    RIGHT = 3
    AFTER = 4


class ReaderInput(NamedTuple):
    """A batch of mentions. A text that several of them share is there once."""

    #: shape: ``(words, state_dim)``; the frozen states of all texts, end to end
    states: Tensor
    #: Each text's number of words.
    lengths: list[int]
    #: The words of the head's description, the mention and the tail's description, as positions in ``states``.
    #: Each has shape ``(batch, tokens)``, and is padded with -1.
    words: TextVectors
    #: shape: ``(batch, tokens)``; the :class:`Zone` of each word of the mention
    zones: Tensor
    #: shape: ``(batch,)``; ``True`` where the head is named before the tail
    head_is_left: Tensor
    #: shape: ``(batch, PAIR_COUNTS)``
    pair_counts: Tensor
    #: shape: ``(batch, 2, ENTITY_COUNTS)``; the head's and the tail's
    entity_counts: Tensor


class Reading(NamedTuple):
    """What the reader takes from a batch of mentions, whatever the relation."""

    #: An et al.'s text vectors (equations 3 and 7), each of shape ``(batch, dim)``.
    vectors: TextVectors
    #: The weight of each word in them, each of shape ``(batch, tokens)``.
    weights: TextVectors
    #: shape: ``(batch, hidden_dim)``; those vectors joined with the names' states and places
    joined: Tensor
    #: The same with head and tail exchanged.
    reverse: Tensor


class _Convolution(nn.Module):
    """Narrows states that are contextual already, and adds what each word's two neighbours say."""

    def __init__(self, state_dim: int, dim: int) -> None:
        super().__init__()
        self.narrow, self.neighbours = nn.Linear(state_dim, dim), nn.Linear(3 * dim, dim)

    def forward(self, states: Tensor, lengths: list[int]) -> Tensor:
        states = F.gelu(self.narrow(states))
        continues = states.new_ones(len(states), 1)
        continues[torch.tensor([0, *lengths[:-1]]).cumsum(dim=0)] = 0
        before = states.roll(1, dims=0) * continues
        after = (states * continues).roll(-1, dims=0)
        return states + F.gelu(self.neighbours(torch.cat([before, states, after], dim=1)))


class _BiLSTM(nn.Module):
    """The paper's encoder, over word vectors.

    It reads padded texts of like length, since the backward pass of a packed sequence is quadratic on a CPU. Each
    direction has a layer of its own, so that its padding comes last and changes no state.
    """

    def __init__(self, state_dim: int, dim: int) -> None:
        super().__init__()
        self.directions = nn.ModuleList(nn.LSTM(state_dim, dim // 2) for _ in range(2))

    def forward(self, states: Tensor, lengths: list[int]) -> Tensor:
        sizes = torch.tensor(lengths, device=states.device)
        ends = sizes.cumsum(dim=0)
        groups = (2 * sizes.log2()).ceil()
        halves = []
        for lstm, firsts, step in zip(self.directions, (ends - sizes, ends - 1), (1, -1), strict=True):
            words, outputs = [], []
            for group in groups.unique():
                texts = groups == group
                places = torch.arange(int(sizes[texts].max()), device=states.device).unsqueeze(1)
                is_real = places < sizes[texts]
                positions = firsts[texts] + step * places * is_real
                with without_onednn():
                    output, _ = lstm(F.embedding(positions, states))
                words.append(positions[is_real])
                outputs.append(output.flatten(0, 1).index_select(0, is_real.flatten().nonzero().squeeze(1)))
            halves.append(torch.cat(outputs).index_select(0, torch.cat(words).argsort()))
        return torch.cat(halves, dim=1)


_CONTEXTS = {"convolution": _Convolution, "bilstm": _BiLSTM}
_POOLINGS = {"mean": MeanPooling, "attention": MutualAttention}


class Reader(nn.Module):
    """Reads a mention and two descriptions (An et al., section 3.2), and gives a logit for each relation.

    Beyond the paper, it knows where the entities stand: the paper's three vectors are joined with the mean state of
    each :class:`Zone`, and with counts such as the distance between the names. Only :meth:`logits` depends on the
    relation, so a mention is read once for all of them.

    :param state_dim: the width of the frozen states
    :param dim: the width of a word's trained state, and of the text vectors
    :param context: ``"convolution"`` over a transformer's states, or ``"bilstm"`` over word vectors
    :param pooling: ``"mean"`` as in ATE, or AATE's mutual ``"attention"``
    """

    def __init__(
        self,
        state_dim: int,
        num_relations: int,
        *,
        dim: int = 96,
        hidden_dim: int = 256,
        context: str = "convolution",
        pooling: str = "mean",
        dropout: float = 0.1,
        name_dropout: float = 0.25,
    ) -> None:
        super().__init__()
        if context not in _CONTEXTS or pooling not in _POOLINGS:
            raise InputError(
                f"The reader's context is one of {list(_CONTEXTS)} and its pooling one of {list(_POOLINGS)}, "
                f"not {context!r} and {pooling!r}."
            )
        #: The keywords that rebuild the reader.
        self.settings: dict[str, Any] = {
            "state_dim": state_dim,
            "num_relations": num_relations,
            "dim": dim,
            "hidden_dim": hidden_dim,
            "context": context,
            "pooling": pooling,
            "dropout": dropout,
            "name_dropout": name_dropout,
        }
        self.context = _CONTEXTS[context](state_dim, dim)
        self.pooling = _POOLINGS[pooling](dim, nn.Identity(), dim, dim)
        self.zones = nn.Embedding(len(Zone), dim) if pooling == "attention" else None
        # One half reads the sentence with the head on the left, and the other with the head on the right.
        self.wording = nn.Linear(5 * dim + PAIR_COUNTS, 2 * hidden_dim)
        self.roles = nn.Linear(2 * (2 * dim + ENTITY_COUNTS), hidden_dim, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden_dim, num_relations)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start with the places making no difference, and with every relation unlikely."""
        if self.zones is not None:
            nn.init.zeros_(self.zones.weight)
        nn.init.constant_(self.output.bias, -5.0)

    def read(self, batch: ReaderInput) -> Reading:
        """Do all that does not depend on the relation."""
        states = self.context(batch.states, batch.lengths)
        head, mention, tail = (TokenStates(F.embedding(own.clamp_min(0), states), own >= 0) for own in batch.words)
        members = (F.one_hot(batch.zones, len(Zone)) * mention.mask.unsqueeze(2)).mT.to(states.dtype)
        means = (members / members.sum(dim=2, keepdim=True).clamp_min(1)) @ mention.states
        before, left, between, right, after = means.unbind(dim=1)
        if self.zones is not None:
            mention = mention._replace(states=mention.states + self.zones(batch.zones))
        vectors, weights = self.pooling(head, mention, tail)

        # Names are often hidden in training, so that the reader learns the wording and not who has which fact.
        left, right, head_vector, tail_vector = self._hide(torch.stack([left, right, vectors.head, vectors.tail]))
        wording = torch.cat([before, between, after, left * right, vectors.relation, batch.pair_counts], dim=1)
        forwards, backwards = self.wording(wording).chunk(2, dim=1)
        is_left = batch.head_is_left.unsqueeze(1)
        heads = [torch.where(is_left, left, right), head_vector, batch.entity_counts[:, 0]]
        tails = [torch.where(is_left, right, left), tail_vector, batch.entity_counts[:, 1]]
        roles = self.roles(torch.stack([torch.cat([*heads, *tails], dim=1), torch.cat([*tails, *heads], dim=1)]))
        joined = F.gelu(torch.where(is_left, forwards, backwards) + roles[0])
        reverse = F.gelu(torch.where(is_left, backwards, forwards) + roles[1])
        return Reading(vectors, weights, joined, reverse)

    def _hide(self, names: Tensor) -> Tensor:
        """Drop whole vectors of shape ``(..., dim)``."""
        return names * F.dropout(names.new_ones(*names.shape[:-1], 1), self.settings["name_dropout"], self.training)

    def logits(self, joined: Tensor) -> Tensor:
        """Score every relation, from shape ``(..., hidden_dim)`` to ``(..., relations)``."""
        return self.output(self.dropout(joined))

    def renumber(self, sources: Tensor) -> None:
        """Keep the relations with these old ids, shape ``(relations,)``. For -1, add one that is never stated."""
        self.settings["num_relations"] = self.output.out_features = len(sources)
        self.output.weight = nn.Parameter(F.pad(self.output.weight, (0, 0, 0, 1))[sources])
        self.output.bias = nn.Parameter(F.pad(self.output.bias, (0, 1), value=-100.0)[sources])

    def forward(self, batch: ReaderInput) -> Tensor:
        """Give logits of shape ``(batch, 2, relations)``: from head to tail, and from tail to head."""
        reading = self.read(batch)
        return self.logits(torch.stack([reading.joined, reading.reverse], dim=1))
