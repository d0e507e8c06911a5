"""A frozen vector for each word of a text: a transformer's hidden states, or the word's own vector."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from more_itertools import chunked
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from pykeen_ate.errors import InputError
from pykeen_ate.hardware import linear
from pykeen_ate.progress import progress
from pykeen_ate.text.int8 import to_int8
from pykeen_ate.text.pretrained import load_pretrained
from pykeen_ate.text.sentence_encoder import SentenceEncoder
from pykeen_ate.text.tokens import stem, token_offsets, tokenize
from pykeen_ate.text.vectorizer import Vectorizer
from pykeen_ate.text.word_vectors import WordVectors

__all__ = ["WordEncoder"]

#: The layers that are read, as shares of the depth. The top of a sentence encoder keeps little of single words.
_DEPTHS = (1 / 2, 5 / 6)
#: A longer text is encoded in parts of so many words.
_WORDS_PER_PART = 128
_MAX_PIECES = 512
_CODE_BYTES = 8
_BATCH_PIECES = {"cpu": 1024, "cuda": 16_384}


class WordEncoder:
    """Gives each token of :func:`~pykeen_ate.text.tokens.tokenize` a state, in half precision.

    :param vectorizer: With a :class:`SentenceEncoder`, a state is the mean over the word's pieces of a middle and a
        late layer, side by side. With :class:`WordVectors` it is the word's vector and a fixed random code
        of its stem, which tells apart the words that have like vectors or none. Any other reads no word,
        and gives a single zero.
    """

    def __init__(self, vectorizer: Vectorizer) -> None:
        self.vectorizer = vectorizer

    def __getstate__(self) -> dict[str, Any]:
        return {"vectorizer": self.vectorizer}

    @cached_property
    def dim(self) -> int:
        """The width of a state."""
        return self.encode(["width"], "en")[0].shape[1]

    def encode(self, texts: Sequence[str], language: str) -> list[Tensor]:
        """Give each text's states on the CPU, shape ``(words, dim)``."""
        if isinstance(self.vectorizer, SentenceEncoder):
            return self._transformer.encode(texts, language)
        words = [tokenize(text, language) for text in texts]
        if isinstance(self.vectorizer, WordVectors):
            return _look_up(self.vectorizer, words, language)
        return [torch.zeros(len(own), 1, dtype=torch.half) for own in words]

    @cached_property
    def _transformer(self) -> "_Transformer":
        assert isinstance(self.vectorizer, SentenceEncoder)
        with torch.random.fork_rng([]):  # loading draws random numbers
            return _Transformer(self.vectorizer)


def _look_up(vectors: WordVectors, texts: list[list[str]], language: str) -> list[Tensor]:
    words, numbers = np.unique(np.array([word for text in texts for word in text], dtype=object), return_inverse=True)
    found = torch.from_numpy(vectors.look_up(words.tolist())[0])
    hashes = (hashlib.blake2b(own.encode(), digest_size=_CODE_BYTES).digest() for own in stem(words.tolist(), language))
    bits = np.unpackbits(np.frombuffer(b"".join(hashes), np.uint8)).reshape(len(words), 8 * _CODE_BYTES)
    table = torch.cat([nn.functional.layer_norm(found, found.shape[1:]), torch.from_numpy(2.0 * bits - 1)], dim=1)
    return list(table.half()[numbers].split([len(text) for text in texts]))


class _Linear(nn.Module):
    """A frozen linear layer that multiplies in the fastest way that the machine has."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class _Transformer:
    """A sentence encoder without its pooling, and without the layers above those that are read."""

    def __init__(self, encoder: SentenceEncoder) -> None:
        from sentence_transformers.sentence_transformer.modules import StaticEmbedding, Transformer

        self.encoder = encoder
        first = load_pretrained(encoder.name, encoder.revision)[0]
        if isinstance(first, StaticEmbedding):
            self.tokenizer, self.model, self.layers = first.tokenizer, first.embedding.float(), []
        elif isinstance(first, Transformer):
            self.tokenizer, self.model = copy.deepcopy(first.tokenizer.backend_tokenizer), first.auto_model
            self.tokenizer.enable_truncation(min(first.max_seq_length or _MAX_PIECES, _MAX_PIECES))
            self.layers = self._prune(self.model.config.num_hidden_layers)
            self._set_precision(encoder.precision)
        else:
            raise InputError(f"{encoder.name} gives no states for words. Name a transformer or a static embedding.")
        self.tokenizer.no_padding()
        self.model.eval()

    def _prune(self, depth: int) -> list[int]:
        layers = sorted({max(1, round(share * depth)) for share in _DEPTHS})
        for module in list(self.model.modules()):
            if isinstance(module, nn.ModuleList) and len(module) == depth:
                del module[layers[-1] :]
                break
        return layers

    def _set_precision(self, precision: str) -> None:
        self.model.to(torch.bfloat16 if precision == "bfloat16" else torch.float32)
        if precision == "int8":
            to_int8(self.model)
        for module in list(self.model.modules()):
            for name, layer in list(module.named_children()):
                if isinstance(layer, nn.Linear):
                    setattr(module, name, _Linear(layer))

    @torch.no_grad()
    def encode(self, texts: Sequence[str], language: str) -> list[Tensor]:
        parts, words, counts = [], [], []
        for text in texts:
            chunks = list(chunked(token_offsets(text, language), _WORDS_PER_PART)) or [[]]
            counts.append(len(chunks))
            for chunk in chunks:
                start, end = (chunk[0][0], chunk[-1][1]) if chunk else (0, 0)
                parts.append(self.encoder.prefix + text[start:end])
                words.append(torch.tensor(chunk).view(-1, 2) - start + len(self.encoder.prefix))
        pieces = self.tokenizer.encode_batch(parts)
        states: dict[int, Tensor] = {}
        with progress(None, "Encoding sentences", total=len(parts), unit="text") as bar:
            for batch in self._batches([len(own) for own in pieces]):
                hidden = self._hidden_states([pieces[part].ids for part in batch])
                for part, own in zip(batch, hidden, strict=True):
                    states[part] = _mean_over_pieces(own, torch.tensor(pieces[part].offsets).view(-1, 2), words[part])
                bar.update(len(batch))
        in_order = (states.pop(part) for part in range(len(parts)))
        return [torch.cat([next(in_order) for _ in range(count)]) for count in counts]

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Group parts that are alike in length, the longest first."""
        order = sorted(range(len(lengths)), key=lambda part: -lengths[part])
        size, start = _BATCH_PIECES.get(self.encoder.device.type, _BATCH_PIECES["cpu"]), 0
        while start < len(order):
            end = start + size // min(max(1, lengths[order[start]]), size)
            yield order[start:end]
            start = end

    def _hidden_states(self, pieces: list[list[int]]) -> Tensor:
        """Give the states of word pieces, shape ``(batch, pieces, dim)``."""
        model = self.model.to(self.encoder.device)
        rows = [torch.tensor(own or [0]) for own in pieces]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(self.encoder.device)
        if not self.layers:
            return model.weight[ids.clamp_min(0)].cpu()
        output = model(input_ids=ids.clamp_min(0), attention_mask=(ids >= 0).long(), output_hidden_states=True)
        return torch.cat([output.hidden_states[layer] for layer in self.layers], dim=2).float().cpu()


def _mean_over_pieces(states: Tensor, pieces: Tensor, words: Tensor) -> Tensor:
    """Average the states of the pieces that overlap each word. Both are ranges of characters, shape ``(n, 2)``."""
    overlaps = (words[:, :1] < pieces[:, 1]) & (pieces[:, 0] < words[:, 1:])
    weights = overlaps / overlaps.sum(dim=1, keepdim=True).clamp_min(1)
    return (weights @ states[: len(pieces)]).half()
