"""Why a triple scores as it does, for a terminal, a notebook or a page."""

import dataclasses

import numpy as np
import pandas as pd

from pykeen_ate.curation.answers.evidence import origin
from pykeen_ate.curation.answers.knowledge import ADDED
from pykeen_ate.curation.common.tables import printable
from pykeen_ate.curation.pages.rendering import render
from pykeen_ate.mentions import Evidence
from pykeen_ate.models.protocols import Attention
from pykeen_ate.runs.graph import FALSE
from pykeen_ate.text.table import TextRecord

__all__ = ["Explanation"]

#: What each source looks at, for a reader who does not know the model.
_SOURCES_IN_WORDS = {
    "structure": "the graph's embedding",
    "descriptions": "what was learned from the descriptions",
    "mentions": "what the documents state",
    "graph": "how many links each end has",
    "paths": "paths between the two",
    "neighbours": "entities with similar links",
    "regularities": "the relation's usual types and shape",
    "meaning": "entities with a similar meaning",
    "words": "entities described in similar words",
    "spelling": "entities with similar names",
    "containment": "words of one's name in the other's text",
    "regression": "the kind of answer that this text usually has",
    "cues": "sentences that name both",
    "analogies": "analogies with the entities that its text names",
    "associations": "other facts that go with this answer",
}


@dataclasses.dataclass(frozen=True)
class Explanation:
    """The evidence for a triple. ``print`` it, or let a notebook display it.

    For the fusion models, a contribution is how far a source lifts the tail above the question's average candidate, so
    the contributions need not sum to the score. For ATE and AATE, ``structure`` is the base's score, and ``text`` is
    what the text changes about it.
    """

    head: TextRecord
    relation: TextRecord
    tail: TextRecord
    #: The tail's score, as :meth:`Predictor.predict` gives it.
    score: float
    #: The place that this score has, from 1, among the tails that :meth:`Predictor.predict` lists.
    rank: int
    #: The split that holds the triple, ``"added"``, ``"false"`` if it is labelled so or was rejected, or ``""``.
    known: str
    #: What each source adds to the score or takes from it.
    contributions: dict[str, float]
    #: The sentences that the model read, the most telling first.
    sentences: list[Evidence]
    #: For ATE and AATE, the weight of each word.
    attention: list[Attention]
    #: Short paths between the two entities in the graph, whether or not the model uses paths.
    paths: list[str]
    #: The evidence in one line, as a table of proposals has it.
    evidence: str = ""
    #: Why the graph entails or forbids the triple, if it does.
    reason: str = ""

    @property
    def status(self) -> str:
        """What :attr:`known` says, in words."""
        words = {"": "", FALSE: "labelled false", ADDED: "a fact that was added"}
        return words.get(self.known, f"a fact of the {self.known} split")

    @property
    def shares(self) -> dict[str, float]:
        """Each contribution as a signed share of the sum of their sizes."""
        total = sum(map(abs, self.contributions.values())) or 1.0
        return {name: value / total for name, value in self.contributions.items()}

    @property
    def reasons(self) -> list[tuple[str, float, float]]:
        """Each source in plain words, with its contribution and its share, the weightiest first."""
        names = sorted(self.contributions, key=lambda name: -abs(self.contributions[name]))
        return [(_SOURCES_IN_WORDS.get(name, name), self.contributions[name], self.shares[name]) for name in names]

    def origin(self, sentence: Evidence) -> str:
        """Say where a sentence comes from."""
        return origin(sentence, self.head, self.tail)

    def to_frame(self) -> pd.DataFrame:
        """Give a row for the score, the rank, and each source, sentence, path and weighed word."""
        triple = " | ".join(record.label for record in (self.head, self.relation, self.tail))
        rows = [("score", triple, self.score, self.known), ("rank", triple, self.rank, "among the new tails")]
        rows += [("source", words, value, f"{share:.0%}") for words, value, share in self.reasons]
        rows += [("sentence", sentence.text, np.nan, self.origin(sentence)) for sentence in self.sentences]
        rows += [("path", path, np.nan, "") for path in self.paths]
        rows += [("reason", self.reason, np.nan, "")] if self.reason else []
        for text in self.attention:
            rows += [("attention", *pair, text.role) for pair in zip(text.words, text.weights, strict=True)]
        return pd.DataFrame(rows, columns=["kind", "text", "value", "detail"])

    def __str__(self) -> str:
        lines = [
            f"{self.head.label} -[{self.relation.label}]-> {self.tail.label}",
            f"Score: {self.score:.3f}, rank {self.rank:,} among the new tails"
            + (f" ({self.status})" if self.known else ""),
        ]
        sections = {
            "By the graph's logic": [self.reason] if self.reason else [],
            "In short": [self.evidence] if self.evidence and not self.reason else [],
            "Sources": [f"{value:+7.3f}{share:6.0%}  {words}" for words, value, share in self.reasons],
            "Sentences": [f"{sentence.text} ({self.origin(sentence)})" for sentence in self.sentences],
            "Paths in the graph": self.paths,
            "Most weighed words": [f"{text.role}: {_heaviest(text)}" for text in self.attention],
        }
        for title, items in sections.items():
            lines += [f"{title}:", *(f"  {item}" for item in items)] if items else []
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        return render("notebook.html", explanation=self)


def _heaviest(text: Attention) -> str:
    order = np.argsort(-np.array(text.weights), kind="stable")[:5]
    return ", ".join(f"{text.words[position]} {text.weights[position]:.2f}" for position in order)
