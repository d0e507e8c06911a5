"""Names and descriptions, their tokens, and their vectors."""
