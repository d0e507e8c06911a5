"""From the reranker's scores to the probabilities that a link is missing, or that a stated one is true."""
