"""DistMult with its entities aligned to word vectors, as Chawla proposes, from parts that are named."""

import torch
from pykeen.datasets import get_dataset
from pykeen.models import ERModel
from pykeen.pipeline import pipeline

dataset = get_dataset(dataset="WordNetSample")

for weight in (0.0, 1.0):
    model: ERModel = ERModel(
        triples_factory=dataset.training,
        interaction="DistMult",
        entity_representations="WordAligned",
        entity_representations_kwargs={
            "triples_factory": dataset.training,
            "base_kwargs": {"shape": 64, "initializer": "xavier_uniform", "constrainer": "normalize"},
            "word_vectors": "skipgram",
            "alignment": "WordAlignment",
            "alignment_kwargs": {"weight": weight, "form": "product"},
        },
        relation_representations_kwargs={"shape": 64},
        random_seed=0,
    )
    result = pipeline(dataset=dataset, model=model, epochs=15, optimizer_kwargs={"lr": 0.01}, random_seed=0)

    entities = model.entity_representations[0]
    from_words = entities.from_words(torch.arange(dataset.num_entities))  # type: ignore[operator]
    cosine = torch.cosine_similarity(entities(), from_words).mean()
    print(f"λ = {weight}: cosine with the word vectors {cosine:.2f}, Hits@10 {result.get_metric('hits@10'):.3f}")
