"""MuRE with and without text in PyKEEN's own pipeline, and then an entity and a relation that it never saw."""

import torch
from pykeen.pipeline import pipeline

from pykeen_ate.text.table import TextRecord, TextTable

budget = {"dataset": "WordNetSample", "epochs": 10, "random_seed": 0}
plain = pipeline(model="MuRE", model_kwargs={"embedding_dim": 32}, **budget)
result = pipeline(model="TextEnhanced", model_kwargs={"base": "MuRE", "embedding_dim": 32}, **budget)
print(f"MRR without text {plain.get_metric('mrr'):.3f} and with it {result.get_metric('mrr'):.3f}")

model = result.model
model.add_entities(TextTable([TextRecord("labradoodle", description="a dog, a cross of a retriever and a poodle")]))
model.add_relations(TextTable([TextRecord("is a kind of")]))
query = torch.tensor([[model.num_entities - 1, model.num_real_relations - 1]])
best = model.predict_t(query)[0, :-1].topk(5).indices.tolist()
print("A labradoodle is a kind of:", *(result.training.entity_id_to_label[entity] for entity in best))
