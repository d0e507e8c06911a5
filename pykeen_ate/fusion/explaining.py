"""What each source contributes to a triple's score, and the sentences behind it."""

import numpy as np

from pykeen_ate.fusion.features import FeatureExtractor, feature_name
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pairs import Pairs
from pykeen_ate.fusion.sources.mentions import MentionView
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.text_links import Place
from pykeen_ate.graph.directions import Directed
from pykeen_ate.models.protocols import Reasons

__all__ = ["explain_tails"]


def explain_tails(fusion: Fusion, extractor: FeatureExtractor, text: Text, triples: np.ndarray) -> list[Reasons]:
    """Measure each source's contribution: how far a tail's logit falls if its features are the shortlist's means.

    :param triples: shape ``(batch, 3)``
    """
    asked = Pairs.of_edges(Directed.edges(triples))
    ranking = fusion.rank(extractor, asked.queries, asked)
    pairs = ranking.pairs
    rows, sizes = pairs.find(asked.owners, asked.candidates)[1], np.bincount(pairs.owners)
    own, lifts = {name: values[rows] for name, values in ranking.features.items()}, {}
    for source in extractor.views:
        names = [name for name in own if name.startswith(feature_name(source, ""))]
        averages = {name: np.bincount(pairs.owners, ranking.features[name]) / sizes for name in names}
        lifts[source] = ranking.logits[rows] - fusion.logits(asked, own | averages)
    reasons = [Reasons({name: float(x[row]) for name, x in lifts.items()}, []) for row in range(len(triples))]
    for position, row, swapped in zip(*_sentences(extractor, text, asked.edges), strict=True):
        reasons[position].sentences.append(text.mentions.evidence(int(row), bool(swapped)))
    return reasons


def _sentences(extractor: FeatureExtractor, text: Text, edges: np.ndarray) -> list[np.ndarray]:
    """List the edges' sentences, the most telling first: each one's edge, its row, and whether it is swapped."""
    if isinstance(view := extractor.views.get("mentions"), MentionView):
        *found, logits = view.read(edges)
        return [column[np.argsort(-logits, kind="stable")] for column in found]
    found = list(text.mentions.find(edges[:, 0], edges[:, 2]))
    places = text.places.places[found[1]]
    order = np.lexsort((places, found[2]))
    return [column[order[places[order] != Place.NEGATED]] for column in found]
