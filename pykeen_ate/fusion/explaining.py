"""What each source contributes to a triple's score, and the sentences behind it."""

import numpy as np

from pykeen_ate.fusion.features import FeatureExtractor, feature_name
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pairs import Pairs
from pykeen_ate.fusion.sources.cues import CueSource, CueView
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.models.protocols import Reasons

__all__ = ["explain_tails"]


def explain_tails(fusion: Fusion, extractor: FeatureExtractor, text: Text, triples: np.ndarray) -> list[Reasons]:
    """Give each source's contribution to the tails of ``(batch, 3)`` triples, and the sentences that name both ends.

    A contribution is how far the tail's logit falls when the source's features are set to their means on the shortlist.
    """
    asked = Pairs.of_edges(Directed.edges(triples))
    ranking = fusion.rank(extractor, asked.queries, asked)
    owners = ranking.pairs.owners
    _, rows = ranking.pairs.find(asked.owners, asked.candidates)
    own = {name: values[rows] for name, values in ranking.features.items()}
    lifts = {}
    for source in extractor.views:
        names = [name for name in own if name.startswith(feature_name(source, ""))]
        means = {name: np.bincount(owners, ranking.features[name]) / np.bincount(owners) for name in names}
        lifts[source] = ranking.logits[rows] - fusion.logits(asked, own | means)

    reasons = [Reasons({name: float(x[row]) for name, x in lifts.items()}, []) for row in range(len(triples))]
    cues = extractor.views.get(CueSource.name)
    if not isinstance(cues, CueView):
        cues = CueView(extractor.graph, text)
    for position, row, swapped in zip(*cues.sentences(asked.edges), strict=True):
        reasons[position].sentences.append(text.mentions.evidence(int(row), bool(swapped)))
    return reasons
