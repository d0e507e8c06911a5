"""Give TextFusion a further source of features: whether two entities have names of the same length."""

import numpy as np

import pykeen_ate
from pykeen_ate.fusion import Source, View, source_resolver


class LengthView(View):
    """Compares the lengths of two names."""

    def __init__(self, lengths):
        """Keep each entity's length."""
        self.lengths = lengths

    def describe(self, pairs):
        """Give one value of each column for each pair."""
        return {"difference": np.abs(self.lengths[pairs.anchors] - self.lengths[pairs.candidates])}


class LengthSource(Source):
    """The number of words in a name."""

    name, version, columns = "length", 1, ("difference",)

    def view(self, graph, text):
        """Look at one graph and its text."""
        return LengthView(np.array([len(record.label.split()) for record in text.entities]))


source_resolver.register(LengthSource)
options = {"sources": "graph,paths,cues,length", "encoder": "skipgram"}
result = pykeen_ate.train("WordNetSample", epochs=1, model_kwargs=options)
print("Sources:", *result.model.explain(result.dataset.testing.mapped_triples[:1])[0].contributions)
