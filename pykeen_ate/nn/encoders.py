"""Encoders that give each token of a text a state: the paper's BiLSTM, or a Hugging Face transformer."""

import contextlib
import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Self

import torch
from class_resolver import ClassResolver
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pykeen_ate.errors import InputError
from pykeen_ate.nn.precision import training_precision
from pykeen_ate.text.pretrained import default_prefix, full_name, load_pretrained, pin_revision
from pykeen_ate.text.resolve import SKIPGRAM, VectorSource, default_encoder, make_word_vectors
from pykeen_ate.text.vocabulary import HEAD_TAG, PADDING, TAIL_TAG, UNKNOWN, Vocabulary

__all__ = ["BiLSTMTokenEncoder", "TokenEncoder", "TransformerTokenEncoder", "token_encoder_resolver", "without_onednn"]

logger = logging.getLogger(__name__)

#: Without gradients, an encoder reads at most so many tokens at once.
_TOKENS_PER_CALL = 16_384
#: On a CPU, the backward pass of a packed sequence takes time by the square of its length.
_MAX_PACKED_TRAINING_TOKENS = 32


class TokenEncoder(nn.Module, ABC):
    """Maps token ids of shape ``(texts, tokens)``, padded with -1, to states of shape ``(texts, tokens, dim)``.

    A subclass takes the keywords ``vocabulary`` and ``texts`` (those that the vocabulary was counted on).
    """

    dim: int
    #: The keywords that rebuild the encoder, ready to take saved weights.
    settings: dict[str, Any]

    @abstractmethod
    def sibling(self) -> Self:
        """Give a second encoder of the same kind, which shares only what is pretrained."""

    def look_up(self, tokens: Tensor) -> Tensor:
        """Give what :meth:`encode` takes for each of a flat list of token ids: by default, the id."""
        return tokens

    @abstractmethod
    def encode(self, tokens: Tensor) -> Tensor:
        """Encode texts of one length, without padding, to shape ``(texts, tokens, dim)``."""

    def forward(self, tokens: Tensor) -> Tensor:
        """Encode padded texts. Padding has the zero state."""
        # Training keeps every activation anyway.
        if torch.is_grad_enabled() or tokens.numel() <= _TOKENS_PER_CALL:
            return self._encode_padded(tokens)
        states = tokens.new_empty((*tokens.shape, self.dim), dtype=torch.float)
        by_length = (tokens != PADDING).sum(dim=1).argsort(stable=True)
        for rows in by_length.split(max(1, _TOKENS_PER_CALL // tokens.shape[1])):
            states[rows] = self._encode_padded(tokens[rows])
        return states

    def _encode_padded(self, tokens: Tensor) -> Tensor:
        """Encode each length on its own: no work goes into padding, and padding cannot change a state."""
        lengths, order = (tokens != PADDING).sum(dim=1).sort(stable=True)
        columns = torch.arange(tokens.shape[1], device=tokens.device)
        cells = (order.unsqueeze(1) * len(columns) + columns)[columns < lengths.unsqueeze(1)]
        states = tokens.new_zeros((tokens.numel(), self.dim), dtype=torch.float)
        if len(cells):
            distinct, counts = lengths.unique_consecutive(return_counts=True)
            # One lookup for all lengths, since each has a gradient as large as the table of words.
            groups = self.look_up(tokens.flatten()[cells]).split((distinct * counts).tolist())
            texts = (group.unflatten(0, (count, -1)) for group, count in zip(groups, counts.tolist(), strict=True))
            states.index_copy_(0, cells, torch.cat([self.encode(group).flatten(0, 1) for group in texts]))
        return states.view(*tokens.shape, self.dim)


class _WordTable(nn.Module):
    """Trainable word vectors that return to the pretrained ones when PyKEEN resets the model."""

    pretrained: Tensor

    def __init__(self, pretrained: Tensor) -> None:
        super().__init__()
        self.register_buffer("pretrained", pretrained, persistent=False)
        self.weight = nn.Parameter(pretrained.clone())

    def reset_parameters(self) -> None:
        with torch.no_grad():
            self.weight.copy_(self.pretrained)

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens.masked_fill(tokens >= len(self.weight), UNKNOWN), self.weight)


class BiLSTMTokenEncoder(TokenEncoder):
    """Word vectors and a bidirectional LSTM (An et al., section 3.2).

    :param word_vectors: ``"skipgram"`` to train them on ``texts``, a word2vec, GloVe or fastText file, or ``None``
        for a random start
    :param word_dim: their width, unless a file sets it
    :param hidden_dim: the width of a state, which is the two directions' halves side by side
    :param min_count: skip-gram leaves out rarer stems, which then start from a random vector
    :param num_words: how many of the vocabulary's ids get a vector; by default all
    """

    def __init__(
        self,
        *,
        vocabulary: Vocabulary,
        texts: Sequence[str] = (),
        word_vectors: VectorSource | None = SKIPGRAM,
        word_dim: int = 200,
        hidden_dim: int = 128,
        num_layers: int = 2,
        min_count: int = 5,
        num_words: int | None = None,
    ) -> None:
        super().__init__()
        if hidden_dim % 2:
            raise ValueError(f"hidden_dim holds two directions and must be even, but is {hidden_dim}.")
        num_words = num_words or len(vocabulary)
        known = torch.zeros(num_words, dtype=torch.bool)
        vectors = torch.zeros(num_words, word_dim)
        if word_vectors is not None:
            table = make_word_vectors(
                word_vectors, texts, dim=word_dim, min_count=min_count, language=vocabulary.language
            )
            vectors, known = map(torch.from_numpy, table.look_up(vocabulary.forms[:num_words]))
            logger.info("%d of %d stems start from a pretrained vector.", known.sum(), num_words)
        spread = vectors[known].std() if known.sum() > 1 else 0.1
        noise = spread * torch.randn(vectors.shape, generator=torch.Generator().manual_seed(0))
        self.words = _WordTable(torch.where(known.unsqueeze(1), vectors, noise))
        self.dim = hidden_dim
        self.lstm = nn.LSTM(vectors.shape[1], hidden_dim // 2, num_layers, batch_first=True, bidirectional=True)
        sizes = {"word_dim": vectors.shape[1], "hidden_dim": hidden_dim, "num_layers": num_layers}
        self.settings = {"word_vectors": None, "num_words": num_words, **sizes}

    def sibling(self) -> Self:
        other = copy.deepcopy(self, memo={id(self.words): self.words})
        other.lstm.reset_parameters()
        other.lstm.flatten_parameters()
        return other

    def look_up(self, tokens: Tensor) -> Tensor:
        return self.words(tokens)

    def encode(self, tokens: Tensor) -> Tensor:
        return self.lstm(tokens)[0]

    def _encode_padded(self, tokens: Tensor) -> Tensor:
        """Encode all lengths as one packed sequence."""
        if not len(tokens) or (torch.is_grad_enabled() and tokens.shape[1] > _MAX_PACKED_TRAINING_TOKENS):
            return super()._encode_padded(tokens)
        lengths = (tokens != PADDING).sum(dim=1).cpu()
        packed = pack_padded_sequence(tokens, lengths, batch_first=True, enforce_sorted=False)
        with without_onednn():
            states, _ = self.lstm(packed._replace(data=self.words(packed.data)))
        return pad_packed_sequence(states, batch_first=True, total_length=tokens.shape[1])[0]


@contextlib.contextmanager
def without_onednn() -> Iterator[None]:
    """Keep clear of oneDNN's LSTM, which reserves 20 MB for each new shape of its input and keeps hundreds of them."""
    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


class _StaticStates(nn.Embedding):
    """A static embedding model in a transformer's place. A piece's state is its vector, whatever the context."""

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> SimpleNamespace:  # type: ignore[override]
        return SimpleNamespace(last_hidden_state=super().forward(input_ids))


def _load_transformer(name: str, revision: str) -> tuple[Any, nn.Module, int]:
    """Give a model's tokenizer, the part of it that gives states (of T5, the encoder), and their width."""
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding, Transformer
    from transformers import PreTrainedTokenizerFast

    reader = load_pretrained(name, revision)[0]
    if isinstance(reader, StaticEmbedding):
        states = _StaticStates.from_pretrained(reader.embedding.weight.detach())
        return PreTrainedTokenizerFast(tokenizer_object=reader.tokenizer), states, states.embedding_dim
    if not isinstance(reader, Transformer):
        raise InputError(f"{name} gives no states for word pieces. Name a transformer or a static embedding model.")
    return reader.tokenizer, reader.auto_model, reader.auto_model.config.hidden_size


class TransformerTokenEncoder(TokenEncoder):
    """A Hugging Face encoder. It reads each stem's usual spelling, and a word's state is that of its first piece.

    :param name: a name on the hub, or a folder; by default the encoder that suits the language of ``texts``
    :param revision: a commit on the hub; by default the current one
    :param trainable: whether to fine-tune it. Only then do its weights belong to the model and to a saved run.
    :param prefix: put before each text; by default ``"query: "`` for E5
    """

    def __init__(
        self,
        *,
        vocabulary: Vocabulary,
        texts: Sequence[str] = (),
        name: str | None = None,
        revision: str | None = None,
        trainable: bool = False,
        prefix: str | None = None,
    ) -> None:
        super().__init__()
        name = name or default_encoder(texts)
        name, revision = full_name(name), revision or pin_revision(name)
        tokenizer, transformer, self.dim = _load_transformer(name, revision)
        transformer.float().eval().requires_grad_(trainable)
        prefix = default_prefix(name) if prefix is None else prefix
        self.settings = {"name": name, "revision": revision, "trainable": trainable, "prefix": prefix}

        # A state needs at least one piece, and a few are enough to know a word by.
        forms = [*vocabulary.forms]
        forms[UNKNOWN], forms[HEAD_TAG], forms[TAIL_TAG] = "?", "@", "#"
        pieces = tokenizer([f" {form}" for form in forms], add_special_tokens=False)["input_ids"]
        self._pieces = [ids[:4] or pieces[UNKNOWN] for ids in pieces]
        framed = tokenizer(" ?")["input_ids"]
        start = framed.index(pieces[UNKNOWN][0])
        self._prefix, self._suffix = framed[:start], framed[start + len(pieces[UNKNOWN]) :]
        if prefix:
            self._prefix += tokenizer(prefix.rstrip(), add_special_tokens=False)["input_ids"]

        # PyKEEN resets every submodule. In a list, the transformer is out of its reach.
        self._pretrained = [transformer]
        self.tuned = copy.deepcopy(transformer) if trainable else None

    def reset_parameters(self) -> None:
        """Undo PyKEEN's reset of the layers, which comes just before this call."""
        if self.tuned is not None:
            self.tuned.load_state_dict(self._pretrained[0].state_dict())

    def sibling(self) -> Self:
        return copy.deepcopy(self, memo={id(self._pretrained): self._pretrained, id(self._pieces): self._pieces})

    def encode(self, tokens: Tensor) -> Tensor:
        sequences, firsts = [], []
        for text in tokens.tolist():
            sequence = [*self._prefix]
            for token in text:
                firsts.append(len(sequence))
                sequence += self._pieces[token]
            sequences.append(torch.tensor(sequence + self._suffix))
        pieces = nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_value=PADDING).to(tokens.device)
        transformer = self._pretrained[0].to(tokens.device) if self.tuned is None else self.tuned
        with training_precision(self, tokens.device):
            output = transformer(input_ids=pieces.clamp_min(0), attention_mask=(pieces != PADDING).long())
        positions = tokens.new_tensor(firsts).view(*tokens.shape, 1)
        return output.last_hidden_state.float().take_along_dim(positions, dim=1)


#: Resolves ``"BiLSTM"`` and ``"Transformer"``.
token_encoder_resolver: ClassResolver[TokenEncoder] = ClassResolver.from_subclasses(
    TokenEncoder,  # type: ignore[type-abstract]
    default=BiLSTMTokenEncoder,
)
