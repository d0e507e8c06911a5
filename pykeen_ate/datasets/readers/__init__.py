"""Files to labelled triples and text. Nothing here knows about PyKEEN.

``layout`` says which file holds what, and every reader gives a :class:`StatedGraph`.

A table is read in three steps. ``pykeen_ate.tables`` turns a file into a ``Table``, which is rows of strings.
``sheet`` finds its header and gives each column a *role*, such as the head or the name; the result is a ``Sheet``.
``triples`` or ``text`` then reads the cells by their roles.

An ontology is read by ``obo`` or ``rdf``. Every other syntax and dialect is first translated to plain RDF.
"""

from pykeen_ate.datasets.readers.columns import Columns
from pykeen_ate.datasets.readers.layout import Reader
from pykeen_ate.datasets.readers.sheet import read_sheet
from pykeen_ate.datasets.readers.stated import COLUMNS, StatedGraph
from pykeen_ate.datasets.readers.text import TextSource, read_text_table
from pykeen_ate.datasets.readers.triples import read_triples
from pykeen_ate.tables.formats import TableSource

__all__ = [
    "COLUMNS",
    "Columns",
    "Reader",
    "StatedGraph",
    "TableSource",
    "TextSource",
    "read_sheet",
    "read_text_table",
    "read_triples",
]
