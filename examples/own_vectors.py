"""Your own entity vectors in the place of text. These come from a language model; yours may describe proteins."""

import pykeen_ate
from pykeen_ate.text.sentence_encoder import SentenceEncoder

dataset = pykeen_ate.WordNetSample()
matrix, _ = SentenceEncoder().encode([record.passage for record in dataset.entities])
vectors = {record.id: vector for record, vector in zip(dataset.entities, matrix, strict=True)}

options = {"encoder": "none", "embedding_dim": 64}
result = pykeen_ate.train(dataset, "TextEnhanced", vectors=vectors, epochs=3, model_kwargs=options)
print(f"MRR: {result.get_metric('mrr'):.3f}")
