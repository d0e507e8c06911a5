"""Ask which relation joins two entities, and choose the candidates that a question may have as answers."""

import tempfile
from pathlib import Path

import pykeen_ate

result = pykeen_ate.train(Path(__file__).parent / "week" / "instruments.obo", model="ZeroShotFusion")
with tempfile.TemporaryDirectory() as folder:
    predictor = pykeen_ate.load(pykeen_ate.save(result, Path(folder, "run")))

# A head and a tail ask for the relation.
relations = predictor.predict(head="bass clarinet", tail="clarinet", include_known=True)
print("Relations:", *relations["id"])

# `type` is a type from the table of entities or, as here, a class.
parts = predictor.predict(head="banjo", relation="has part", type="instrument part", k=3)
print("Parts:", ", ".join(parts["name"]))

# `among` is a list, or a file with one id or name in each row.
parents = predictor.predict(head="bass clarinet", relation="is_a", among=["drum", "wind instrument"])
print("Ancestors:", ", ".join(parents["name"]))
