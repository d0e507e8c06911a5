"""AATE through PyKEEN's own pipeline, with no import of ours and no options."""

from pykeen.pipeline import pipeline

result = pipeline(dataset="WordNetSample", model="AATE", random_seed=0)

print(f"Hits@10: {result.get_metric('hits@10'):.3f}")
