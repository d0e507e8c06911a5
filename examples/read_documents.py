"""Find the facts that documents state and a graph lacks.

The atlas words facts that the graph has, which teaches the reader. The travel notes have four that it lacks.
"""

import tempfile
from pathlib import Path

import pykeen_ate

atlas = Path(__file__).parent / "atlas"
result = pykeen_ate.train(atlas / "triples.tsv", model="ZeroShotFusion")
with tempfile.TemporaryDirectory() as folder:
    predictor = pykeen_ate.load(pykeen_ate.save(result, Path(folder, "run")))

for row in predictor.read(atlas / "documents", k=4).itertuples():
    print(f"{row.probability:.2f} | {row.head_name} {row.relation_name} {row.tail_name} | {row.evidence}")
