"""How TextFusion is fitted: edges are masked, the learned sources train on the rest, and the reranker is fine-tuned."""
