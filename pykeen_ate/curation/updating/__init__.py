"""Taking a graph's next release without training."""
