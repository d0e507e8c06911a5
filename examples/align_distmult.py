"""DistMult with its entities aligned to word vectors, as Chawla proposes: by name, and on a model that is built."""

import torch
from pykeen.models import DistMult
from pykeen.pipeline import pipeline

import pykeen_ate

dataset = pykeen_ate.WordNetSample()
budget = {"dataset": dataset, "epochs": 15, "optimizer_kwargs": {"lr": 0.01}, "random_seed": 0}

for weight in (0.0, 1.0):
    options = {"base": "DistMult", "encoder": "skipgram", "alignment_weight": weight}
    entities = pipeline(model="WordAligned", model_kwargs=options, **budget).model.entities
    cosine = torch.cosine_similarity(entities(), entities.from_words(torch.arange(dataset.num_entities))).mean()
    print(f"With λ = {weight} the cosine with the word vectors is {cosine:.2f}")

model = DistMult(triples_factory=dataset.training, random_seed=0)
model.append_weight_regularizer(
    model.entity_representations[0].parameters(),
    regularizer="WordAlignment",
    regularizer_kwargs={"triples_factory": dataset.training, "encoder": "skipgram", "weight": 1.0},
)
pipeline(model=model, **budget)
(table,) = model.entity_representations[0].parameters()
print(f"On the stock model it is {-model.weight_regularizers[0](table):.2f}")
