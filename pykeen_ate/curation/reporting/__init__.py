"""A run's results on its test split, and the report."""
