"""Add terms to a trained model, and find where they belong without retraining."""

import tempfile
from pathlib import Path

import pandas as pd

import pykeen_ate

result = pykeen_ate.train("WordNetSample", model="NLTransE")
with tempfile.TemporaryDirectory() as folder:
    pykeen_ate.save(result, Path(folder, "run"))
    predictor = pykeen_ate.load(Path(folder, "run"))

new_terms = [("labradoodle", "labradoodle", "a breed of dog with a curly coat, a cross of a retriever and a poodle")]
predictor.add_entities(pd.DataFrame(new_terms, columns=["id", "name", "description"]))

print(predictor.predict(head="labradoodle", relation="hypernym", k=5)[["id", "name", "score"]].to_string(index=False))
