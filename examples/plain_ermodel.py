"""The paper's AATE, rebuilt as a plain ERModel, from parts that are named and not imported."""

import torch
from pykeen.datasets import get_dataset
from pykeen.models import ERModel
from pykeen.pipeline import pipeline

dataset = get_dataset(dataset="WordNetSample")
aate = pipeline(
    dataset=dataset,
    model="AATE",
    model_kwargs={
        "base": "TransE",
        "reader": "paper",
        "embedding_dim": 32,
        "base_epochs": 2,
        "word_dim": 32,
        "hidden_dim": 32,
        "alpha": 0.5,
    },
    epochs=1,
    random_seed=0,
).model

plain: ERModel = ERModel(
    triples_factory=dataset.training,
    interaction="AATE",
    interaction_kwargs={
        "triples_factory": dataset.training,
        "base": "TransE",
        "base_kwargs": {"p": 2},
        "descriptions": "Description",
        "descriptions_kwargs": {"shape": 32, "max_tokens": 24, "encoder_kwargs": {"word_dim": 32, "hidden_dim": 32}},
    },
    # The interaction finds a triple's text by the ids that follow the vectors.
    entity_representations=["Embedding", "Id"],
    entity_representations_kwargs=[{"shape": 32}, {}],
    relation_representations=["Embedding", "Id"],
    relation_representations_kwargs=[{"shape": 32}, {}],
    random_seed=0,
)
weights = aate.state_dict()
plain.load_state_dict({name: weights[name] for name in plain.state_dict()})

with torch.no_grad():
    queries = dataset.testing.mapped_triples[:20, :2]
    scores = plain.predict_t(queries)
    print(f"Largest difference from AATE: {(scores - aate.predict_t(queries)).abs().max():.6f}")
    plain.interaction.alphas.fill_(1)  # type: ignore[operator]
    print(f"Scores that text changes: {((scores - plain.predict_t(queries)).abs() > 1e-4).sum()}")
