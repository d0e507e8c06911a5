"""What is known about a graph, and the answers to the questions that a user brings."""
