"""A user's table in any format to rows of strings. Graphs, corpora and decisions are all read through it."""
