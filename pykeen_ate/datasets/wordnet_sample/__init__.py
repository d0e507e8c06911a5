"""A small part of WordNet that ships with the package."""

from pathlib import Path

from docdata import parse_docdata

from pykeen_ate.datasets.dataset import TextDataset

__all__ = ["WordNetSample"]


@parse_docdata
class WordNetSample(TextDataset):
    """Everyday nouns of WordNet 3.0 with their names, aliases and glosses: animals, foods, instruments, vehicles.

    It needs no download and trains in seconds, so it suits a first try. It is not a published benchmark.

    ---
    name: WordNet sample with text
    citation:
        author: Miller
        year: 1995
        link: https://doi.org/10.1145/219717.219748
    statistics:
        entities: 3601
        relations: 5
        training: 4651
        testing: 400
        validation: 400
        triples: 5451
    """

    def __init__(self, *, create_inverse_triples: bool = False, corpus: str | None = None) -> None:
        """Load the sample.

        :param create_inverse_triples: as for any PyKEEN dataset
        :param corpus: documents that mention the entities, or their index
        """
        folder = Path(__file__).parent
        self._adopt(TextDataset.from_path(folder, corpus=corpus, create_inverse_triples=create_inverse_triples))
