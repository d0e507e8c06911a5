"""The facts that documents state, each with its best sentence."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.curation.common.proposals import ADD, Edge, Proposal
from pykeen_ate.fusion.sources import MentionSource
from pykeen_ate.graph.proofs import Triple
from pykeen_ate.mentions import Evidence, Mentions
from pykeen_ate.nn.support import FactScorer, Support

__all__ = [
    "Statements",
    "corpus_scorer",
    "corpus_statements",
    "judge_triples",
    "propose_stated",
    "stated_in_corpus",
    "stating_sentences",
    "trained_source",
]

#: The finding of a proposal that rests on a sentence of the documents.
STATED = "stated in a document"
_LIKELY = 0.5
#: A long sentence is quoted from so many characters before its first name to so many after its last.
_CONTEXT_CHARACTERS = 300


@dataclasses.dataclass(frozen=True, eq=False)
class Statements:
    """Supported facts, with the mentions to which their rows refer."""

    support: Support
    mentions: Mentions

    @classmethod
    def merge(cls, parts: Sequence["Statements"]) -> Self:
        """Pool what different sentences state, and hold only the best sentences."""
        support, best = Support.merge([part.support for part in parts])
        mentions = Mentions.concatenate([part.mentions.subset(part.support.rows) for part in parts])
        return cls(support._replace(rows=np.arange(len(best))), mentions.subset(best).without_unused_words())

    def select(self, kept: np.ndarray) -> Self:
        """Keep the facts of a mask or of some positions."""
        return dataclasses.replace(self, support=self.support.select(kept))

    def sentence(self, position: int) -> Evidence:
        """Give one fact's best sentence."""
        return self.mentions.evidence(self.support.rows[position], self.support.swapped[position])

    def tabulate(self, scorer: FactScorer, knowledge: Knowledge) -> pd.DataFrame:
        """List ``head``, ``relation``, ``tail`` and ``probability``, likeliest first, indexed by position."""
        table = pd.DataFrame(self.support.triples, columns=list(Edge._fields))
        table["probability"] = scorer.probabilities(self.support, knowledge.facts.triples) if len(table) else 0.0
        return table.sort_values("probability", ascending=False, kind="stable")


def trained_source(knowledge: Knowledge) -> MentionSource | None:
    """Give the part of a fusion model that has read its corpus, if there is one."""
    if knowledge.advisor.text.encoded is None:  # another kind of model, whose reranker is not fitted until it is needed
        return None
    source = knowledge.advisor.fusion.sources.get(MentionSource.name)
    return source if isinstance(source, MentionSource) else None


def corpus_statements(knowledge: Knowledge) -> Statements:
    """Give what the run's corpus states, whether or not the graph has it."""
    source = trained_source(knowledge)
    return Statements(Support.empty() if source is None else source.support, knowledge.advisor.text.mentions)


def corpus_scorer(knowledge: Knowledge) -> FactScorer:
    """Give what turns support into a probability, fitted on the run's corpus and the present facts."""
    if "scorer" not in knowledge.memo:
        support, facts = corpus_statements(knowledge).support, knowledge.facts.triples
        knowledge.memo["scorer"] = FactScorer.fit(support, facts) if len(support.triples) else FactScorer()
    return knowledge.memo["scorer"]


def stated_in_corpus(knowledge: Knowledge) -> pd.DataFrame:
    """Tabulate, as :meth:`Statements.tabulate` does, the facts that the run's corpus states and the graph lacks."""
    if "stated" not in knowledge.memo:
        statements = corpus_statements(knowledge)
        table = statements.tabulate(corpus_scorer(knowledge), knowledge)
        knowledge.memo["stated"] = table[~knowledge.facts.has_triples(statements.support.triples[table.index])]
    return knowledge.memo["stated"]


def judge_triples(knowledge: Knowledge, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the one probability of each of ``(n, 3)`` triples, and the reranker's logit.

    That is the calibrator's probability, or the probability that the corpus states the triple if that is higher.
    """
    probabilities, logits = knowledge.advisor.judge(triples)
    asked = pd.DataFrame(triples, columns=list(Edge._fields))
    stated = asked.merge(stated_in_corpus(knowledge), how="left")["probability"]
    return np.fmax(probabilities, stated.to_numpy(float)), logits


def stating_sentences(knowledge: Knowledge, triples: np.ndarray) -> dict[Triple, Evidence]:
    """Give the corpus's best sentence for those of ``(n, 3)`` new triples that it more likely states than not."""
    table = stated_in_corpus(knowledge)
    table = table[table["probability"] >= _LIKELY]
    positions = dict(zip(as_triples(table[list(Edge._fields)].to_numpy()), table.index, strict=True))
    statements = corpus_statements(knowledge)
    return {triple: statements.sentence(positions[triple]) for triple in as_triples(triples) if triple in positions}


def propose_stated(knowledge: Knowledge, triple: Triple, probability: float, sentence: Evidence) -> Proposal:
    """Make the row that adds a fact which a sentence states."""
    fields = {"probability": probability, "finding": STATED, **_quote(knowledge, triple, sentence)}
    return knowledge.proposal(ADD, triple, replaces=knowledge.prover.made_redundant(triple), **fields)


def _quote(knowledge: Knowledge, triple: Triple, sentence: Evidence) -> dict[str, str]:
    """Give the fields of a proposal that cite a sentence: the evidence, and the words that stand for the two ends."""
    fields, about = {}, ""
    for end, entity, span in (("head", triple[0], sentence.head), ("tail", triple[2], sentence.tail)):
        words = sentence.text[slice(*span)] if span else knowledge.entities[entity].label
        fields[f"{end}_mention"] = " ".join(words.split())
        about += "" if span else f", about {words}"
    bounds = [*(sentence.head or ()), *(sentence.tail or ())]
    start, stop = max(0, min(bounds) - _CONTEXT_CHARACTERS), max(bounds) + _CONTEXT_CHARACTERS
    text = "..." * (start > 0) + sentence.text[start:stop] + "..." * (stop < len(sentence.text))
    return fields | {"evidence": " ".join(f"{text} ({sentence.citation}{about}).".split())}
