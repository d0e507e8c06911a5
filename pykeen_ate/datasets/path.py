"""A user's own files as a dataset that PyKEEN can make from a name and JSON values."""

import logging
import os
from typing import Any

from docdata import parse_docdata

from pykeen_ate.datasets.dataset import TextDataset

__all__ = ["TextPathDataset"]

logger = logging.getLogger(__name__)


# PyKEEN sorts and filters all registered datasets by the statistics below. With an infinite size, a program that loads
# every dataset up to some size never tries this one, which needs a path.
@parse_docdata
class TextPathDataset(TextDataset):
    """Your own files, for a configuration or a hyper-parameter study, which can only name a dataset.

    The files are read each time that the dataset is made, although PyKEEN's log says that it caches them. Splits that
    the files do not give depend on ``seed`` alone, so all trials of a study share them::

        pipeline(dataset="TextPathDataset", dataset_kwargs=dict(path="my_graph/"), model="AATE")

    ---
    name: Your own files, with text
    statistics:
        entities: any
        relations: any
        triples: .inf
    """

    def __init__(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Read a graph and its text.

        :param path: a table of triples, an ontology or a folder
        :param options: those of :meth:`TextDataset.from_path`, such as ``entities``, ``corpus`` and ``columns``
        """
        dataset = TextDataset.from_path(path, **options)
        logger.info("Read %s:\n%s", path, dataset.describe())
        self._adopt(dataset)
        self.metadata = dataset.metadata
