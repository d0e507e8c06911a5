"""Representations, interactions and regularizers: tensors in, tensors out. Importing this registers them."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built
from pykeen.nn import interaction_resolver, representation_resolver
from pykeen.nn.init import initializer_resolver
from pykeen.nn.representation import constrainer_resolver
from pykeen.regularizers import regularizer_resolver

from pykeen_ate.nn.alignment import WordAlignedRepresentation, WordAlignmentRegularizer
from pykeen_ate.nn.encoders import BiLSTMTokenEncoder, TokenEncoder, TransformerTokenEncoder, token_encoder_resolver
from pykeen_ate.nn.enhancement import TextEnhancedRepresentation
from pykeen_ate.nn.initialization import complex_one_, identity_, near_one, one_half_, small_normal_
from pykeen_ate.nn.interactions import AATEInteraction, ATEInteraction
from pykeen_ate.nn.regularization import N3Regularizer
from pykeen_ate.nn.representations import DescriptionRepresentation, IdRepresentation, TextFusedRepresentation

__all__ = [
    "AATEInteraction",
    "ATEInteraction",
    "BiLSTMTokenEncoder",
    "DescriptionRepresentation",
    "IdRepresentation",
    "N3Regularizer",
    "TextEnhancedRepresentation",
    "TextFusedRepresentation",
    "TokenEncoder",
    "TransformerTokenEncoder",
    "WordAlignedRepresentation",
    "WordAlignmentRegularizer",
    "token_encoder_resolver",
]

for _class in (
    DescriptionRepresentation,
    IdRepresentation,
    TextEnhancedRepresentation,
    TextFusedRepresentation,
    WordAlignedRepresentation,
):
    representation_resolver.register(_class)
interaction_resolver.register(ATEInteraction)
interaction_resolver.register(AATEInteraction)
regularizer_resolver.register(N3Regularizer)
regularizer_resolver.register(WordAlignmentRegularizer)
for _initializer in (complex_one_, identity_, one_half_, small_normal_):
    initializer_resolver.register(_initializer)
constrainer_resolver.register(near_one)
