"""A reader for each kind of file that a corpus may have. ``pykeen_ate.mentions.readers`` chooses among them."""
