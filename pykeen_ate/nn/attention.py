"""From token states to one vector for each of a triple's three texts (An et al., section 3.2)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

__all__ = ["MeanPooling", "MutualAttention", "TextVectors", "TokenStates", "mix", "projection"]


class TokenStates(NamedTuple):
    """States of shape ``(batch, tokens, dim)``, and a mask of shape ``(batch, tokens)``, ``True`` for real tokens."""

    states: Tensor
    mask: Tensor

    def uniform(self) -> Tensor:
        """Give equal weights to the real tokens, shape ``(batch, tokens)``."""
        return self.mask / self.mask.sum(dim=1, keepdim=True)

    def attend(self, keys: Tensor) -> Tensor:
        """Weigh the tokens by the softmax of their product with ``(batch, dim)`` keys (equations 1 and 5)."""
        scores = torch.bmm(keys.unsqueeze(1), self.states.mT).squeeze(1)
        return scores.masked_fill(~self.mask, -torch.inf).softmax(dim=1)

    def pool(self, weights: Tensor) -> Tensor:
        """Sum the states under ``(batch, tokens)`` weights, to shape ``(batch, dim)``."""
        return torch.bmm(weights.unsqueeze(1), self.states).squeeze(1)


class TextVectors(NamedTuple):
    """One tensor for each of a triple's texts: the head's description, the mention and the tail's description."""

    head: Tensor
    relation: Tensor
    tail: Tensor

    def select(self, rows: Tensor | slice) -> "TextVectors":
        """Keep some rows of each tensor."""
        return TextVectors(self.head[rows], self.relation[rows], self.tail[rows])


def projection(state_dim: int, dim: int) -> nn.Module:
    """Bring states to the width of the structural vectors. At equal widths this is the paper's model as printed."""
    return nn.Identity() if state_dim == dim else nn.Linear(state_dim, dim, bias=False)


def mix(structure: Tensor, text: Tensor, alpha: float | Tensor) -> Tensor:
    """Compute ``α · structure + (1 − α) · text`` on the real part, and keep the imaginary part (equations 8 to 10)."""
    if structure.is_complex():
        real = mix(structure.real, text, alpha)
        return torch.complex(real, structure.imag.expand_as(real))
    return alpha * structure + (1 - alpha) * text


class MeanPooling(nn.Module):
    """ATE's pooling: equations 3 and 7 with equal weights.

    :param state_dim: the width of a token's state
    :param to_entity: maps a pooled description to the width of an entity's vector
    :param entity_dim: that width
    :param relation_dim: the width of a relation's vector
    """

    def __init__(self, state_dim: int, to_entity: nn.Module, entity_dim: int, relation_dim: int) -> None:
        super().__init__()
        self.to_entity, self.to_relation = to_entity, projection(state_dim, relation_dim)

    def weigh_descriptions(self, head: TokenStates, mention: TokenStates, tail: TokenStates) -> tuple[Tensor, Tensor]:
        """Give the weights of the head's and the tail's tokens."""
        return head.uniform(), tail.uniform()

    def weigh_mention(self, mention: TokenStates, entities: Tensor) -> Tensor:
        """Give the weights of the mention's tokens, knowing the sum of the two entities' text vectors."""
        return mention.uniform()

    def forward(self, head: TokenStates, mention: TokenStates, tail: TokenStates) -> tuple[TextVectors, TextVectors]:
        """Give the text vectors, each of shape ``(batch, dim)``, and the weights, each ``(batch, tokens)``."""
        head_weights, tail_weights = self.weigh_descriptions(head, mention, tail)
        head_vector = self.to_entity(head.pool(head_weights)).tanh()  # equation 3
        tail_vector = self.to_entity(tail.pool(tail_weights)).tanh()
        mention_weights = self.weigh_mention(mention, head_vector + tail_vector)  # equation 4
        relation_vector = self.to_relation(mention.pool(mention_weights)).tanh()  # equation 7
        vectors = TextVectors(head_vector, relation_vector, tail_vector)
        return vectors, TextVectors(head_weights, mention_weights, tail_weights)


class MutualAttention(MeanPooling):
    """AATE's pooling (equations 1 to 7): the mention weighs the descriptions' words, and they weigh the mention's."""

    def __init__(self, state_dim: int, to_entity: nn.Module, entity_dim: int, relation_dim: int) -> None:
        super().__init__(state_dim, to_entity, entity_dim, relation_dim)
        self.description_key = nn.Linear(state_dim, state_dim, bias=False)  # W_e
        self.mention_key = nn.Linear(entity_dim, state_dim, bias=False)  # W_r

    def weigh_descriptions(self, head: TokenStates, mention: TokenStates, tail: TokenStates) -> tuple[Tensor, Tensor]:
        keys = self.description_key(mention.pool(mention.uniform()))  # equation 2
        return head.attend(keys), tail.attend(keys)

    def weigh_mention(self, mention: TokenStates, entities: Tensor) -> Tensor:
        return mention.attend(self.mention_key(entities))  # equation 6
