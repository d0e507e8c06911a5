"""``read``: from documents to the facts that they state and the graph lacks."""
