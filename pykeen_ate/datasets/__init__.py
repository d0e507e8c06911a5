"""Users' files to a PyKEEN dataset that carries its text; splits; named datasets."""

# First, so that PyKEEN loads our entry point before any module of this package is half built.
from pykeen.datasets import dataset_resolver

from pykeen_ate.datasets.context import LabelledTriples, TextContext, get_context
from pykeen_ate.datasets.dataset import TextDataset
from pykeen_ate.datasets.inductive import InductiveTextDataset
from pykeen_ate.datasets.loading import load_dataset
from pykeen_ate.datasets.named import FB13Text, FB15k237Text, FB15kText, WN11Text, WN18RRText, WN18Text
from pykeen_ate.datasets.path import TextPathDataset
from pykeen_ate.datasets.readers import read_text_table, read_triples
from pykeen_ate.datasets.unseen import UnseenSplit, split_unseen_entities
from pykeen_ate.datasets.wordnet_sample import WordNetSample

__all__ = [
    "FB13Text",
    "FB15k237Text",
    "FB15kText",
    "InductiveTextDataset",
    "LabelledTriples",
    "TextContext",
    "TextDataset",
    "TextPathDataset",
    "UnseenSplit",
    "WN11Text",
    "WN18RRText",
    "WN18Text",
    "WordNetSample",
    "get_context",
    "load_dataset",
    "read_text_table",
    "read_triples",
    "split_unseen_entities",
]

dataset_resolver.register(TextPathDataset)
