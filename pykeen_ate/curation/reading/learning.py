"""The reader for some documents: the run's own, or one that learns from where the graph's facts are mentioned."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pykeen_ate.arrays import pair_keys
from pykeen_ate.curation.answers.knowledge import Knowledge
from pykeen_ate.curation.answers.statements import Statements, corpus_scorer, trained_source
from pykeen_ate.curation.reading.shards import ShardReader
from pykeen_ate.mentions import Mentions
from pykeen_ate.mentions.shards import Shard, join_links, read_links
from pykeen_ate.nn.extraction import RelationExtractor, TooFewMentionsError
from pykeen_ate.nn.support import FactScorer, Support
from pykeen_ate.text.resolve import VectorSource, encoder_options, make_vectorizer
from pykeen_ate.text.vectorizer import NoText, Vectorizer

__all__ = ["Lesson", "find_reader"]

logger = logging.getLogger(__name__)

#: A new reader learns from the shards that mention the most facts. So many hold about as many words as it takes.
_TRAINING_SHARDS = 20
#: With fewer mentioned pairs than this, the user is told that the reader is weak.
_FEW_PAIRS = 100


class Lesson(NamedTuple):
    """A trained reader, and what it found in the shards that it learned from."""

    extractor: RelationExtractor
    scorer: FactScorer
    found: Statements
    #: The other shards.
    unread: Sequence[Path]


def find_reader(
    knowledge: Knowledge, shards: Sequence[Path], *, encoder: VectorSource | None, device: torch.device
) -> Lesson:
    """Give the run's reader. If it has none, or ``encoder`` names another, train one on the documents.

    If the run's own corpus mentions more facts than they do, train it on that.
    """
    nothing = Statements(Support.empty(), Mentions.concatenate([]))
    source = trained_source(knowledge)
    if encoder is None and source is not None and source.extractor is not None:
        return Lesson(source.extractor, corpus_scorer(knowledge), nothing, shards)

    facts, entities, stored = knowledge.facts.triples, knowledge.entities, knowledge.advisor.text.mentions
    corpus = stored.of_corpus()
    in_corpus = _count_linked(corpus.first, corpus.second, facts)
    counts = {path: _count_mentioned(path, facts) for path in shards}
    chosen = sorted(sorted(shards, key=lambda path: -counts[path])[:_TRAINING_SHARDS])
    if in_corpus > sum(counts[path] for path in chosen):
        chosen = []
    loaded = [Shard.load(path) for path in chosen]
    texts = [text for shard in loaded for text in shard.texts] if chosen else corpus.texts
    extractor = RelationExtractor(_vectorizer(knowledge, texts, encoder, device), len(knowledge.relations))
    reader = ShardReader(extractor, entities, stored.language)
    mentions = Mentions.concatenate([*map(reader.mentions, loaded)]) if chosen else corpus
    try:
        support = extractor.fit(mentions, facts, entities)
    except TooFewMentionsError as error:
        advice = "Add documents that state facts which the graph has, or train the run with --corpus."
        raise TooFewMentionsError(f"The run has no trained reader. {error} {advice}") from error
    if (count := _count_linked(mentions.first, mentions.second, facts)) < _FEW_PAIRS:
        logger.warning(
            "The reader learned from only %d mentioned facts, so it will miss some and misread others.", count
        )
    found = Statements(support, mentions) if chosen else nothing
    return Lesson(extractor, FactScorer.fit(support, facts), found, [path for path in shards if path not in chosen])


def _count_mentioned(shard: Path, facts: np.ndarray) -> int:
    left, right = join_links(read_links(shard)[0])
    return _count_linked(left["entity"], right["entity"], facts)


def _count_linked(first: np.ndarray, second: np.ndarray, facts: np.ndarray) -> int:
    """Count the distinct pairs of entities that one of ``(n, 3)`` facts links."""
    return len(np.intersect1d(pair_keys(first, second), pair_keys(facts[:, 0], facts[:, 2])))


def _vectorizer(
    knowledge: Knowledge, sentences: list[str], encoder: VectorSource | None, device: torch.device
) -> Vectorizer:
    """Give the named encoder, or else the run's, or else the default one. Skip-gram is trained on the sentences too."""
    encoded, options = knowledge.advisor.text.encoded, {"encoder": encoder}
    if encoder is None and encoded is not None and not isinstance(encoded.vectorizer, NoText):
        options = encoder_options(encoded.vectorizer)
    texts = [*(record.passage for record in knowledge.entities), *sentences]
    return make_vectorizer(options.pop("encoder"), texts, device=device, **options)  # type: ignore[arg-type]
