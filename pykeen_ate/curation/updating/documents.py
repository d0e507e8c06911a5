"""Adding documents to a fitted model's corpus."""

import dataclasses

import numpy as np

from pykeen_ate.errors import InputError
from pykeen_ate.fusion.sources import MentionSource
from pykeen_ate.mentions import MentionIndex, Mentions, gather_mentions
from pykeen_ate.nn.support import Support
from pykeen_ate.text_fusion import FusionModel
from pykeen_ate.text_fusion.model import SENTENCES_PER_PAIR

__all__ = ["add_documents"]


def add_documents(model: FusionModel, index: MentionIndex) -> Mentions:
    """Give a model the sentences that it lacks, in place, and let its reader read them. Return those.

    A model without a trained reader gets one, which learns as it would have in training.
    The reranker is not fitted again.
    """
    text, fusion = model.text, model.fusion
    assert text.encoded is not None
    old, vectorizer = text.mentions, text.encoded.vectorizer
    if index.language != old.language:
        raise InputError(f"The index {index.path} is in {index.language!r}, and the run is in {old.language!r}.")
    found, _ = gather_mentions(
        text.entities,
        model.context.relations,
        model.graph.triples,
        index=index,
        relation_filter="none",
        vectorizer=vectorizer,
        max_per_pair=SENTENCES_PER_PAIR,
    )
    new = _lacking(old.of_corpus(), found.of_corpus())
    if not len(new):
        return new
    model.text = dataclasses.replace(text, given_mentions=Mentions.concatenate([old, new]), stored={})
    model.free_memory()
    if MentionSource.name not in fusion.sources:
        fusion.add(MentionSource(vectorizer))
        model.settings["sources"] = ",".join(fusion.active)
    source = fusion.sources[MentionSource.name]
    assert isinstance(source, MentionSource)
    if source.extractor is None:
        source.fit(model.graph.without_triples(model.masked), model.text)
    else:
        stated = source.extractor.read(new, text.entities)
        source.support, _ = Support.merge([source.support, stated._replace(rows=len(old) + stated.rows)])
    return new


def _lacking(old: Mentions, new: Mentions) -> Mentions:
    """Drop the rows that the corpus has already, so that a document which is given again does not count twice."""
    positions, rows, _ = old.find(new.first, new.second)
    sentences = zip(new.sentence[positions].tolist(), old.sentence[rows].tolist(), strict=True)
    is_same = np.array([new.texts[one] == old.texts[other] for one, other in sentences], dtype=bool)
    return new.subset(np.setdiff1d(np.arange(len(new)), positions[is_same])).without_unused_words()
