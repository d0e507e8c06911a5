"""Train a stock model, and go on from its run when the graph has grown."""

import tempfile
from pathlib import Path

import pandas as pd
from pykeen.datasets import UMLS

import pykeen_ate

links = pd.DataFrame(UMLS().training.triples, columns=["head", "relation", "tail"])
earlier = pykeen_ate.TextDataset.from_path(links.sample(frac=0.8, random_state=0))
later = pykeen_ate.TextDataset.from_path(links)
small = {"embedding_dim": 16}

with tempfile.TemporaryDirectory() as folder:
    run = pykeen_ate.save(pykeen_ate.train(earlier, "RotatE", epochs=8, model_kwargs=small), Path(folder, "run"))
    result = pykeen_ate.train(later, from_run=run, epochs=1)

anew = pykeen_ate.train(result.dataset, "RotatE", epochs=1, model_kwargs=small)
print(f"MRR after one epoch: {result.get_metric('mrr'):.3f} from the run, and {anew.get_metric('mrr'):.3f} anew")
