"""What all of curating shares: ids, names, the table of proposals, and printing tables."""
