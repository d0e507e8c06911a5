"""A PyKEEN plugin that makes knowledge graph embeddings read text."""
