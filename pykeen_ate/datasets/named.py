"""The standard benchmarks with their text, downloaded from KG-BERT's repository when first used."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from docdata import parse_docdata
from pykeen.constants import PYKEEN_DATASETS

from pykeen_ate.datasets.dataset import TextDataset
from pykeen_ate.datasets.download import ensure_file

__all__ = ["FB13Text", "FB15k237Text", "FB15kText", "KGBertDataset", "WN11Text", "WN18RRText", "WN18Text"]


class KGBertDataset(TextDataset):
    """A benchmark as Yao et al. (2019) distribute it. Unlike PyKEEN's own copy, it keeps every test triple."""

    base_url: ClassVar[str] = (
        "https://raw.githubusercontent.com/yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973/data"
    )
    #: The benchmark's folder under :attr:`base_url`.
    folder: ClassVar[str]
    #: Git's hash of each file.
    files: ClassVar[Mapping[str, str]]

    def __init__(
        self,
        *,
        create_inverse_triples: bool = False,
        entities: str | None = None,
        corpus: str | None = None,
        cache_root: str | Path | None = None,
    ) -> None:
        """Load the benchmark, downloading the files that are not in the cache yet.

        :param create_inverse_triples: as for any PyKEEN dataset
        :param entities: a table of text to use in place of the benchmark's own
        :param corpus: documents that mention the entities, or their index
        :param cache_root: the folder under which each dataset gets its own; by default PyKEEN's
        """
        cache = Path(cache_root or PYKEEN_DATASETS).expanduser() / type(self).__name__.lower()
        for name, blob_hash in self.files.items():
            ensure_file(f"{self.base_url}/{self.folder}/{name}", cache / name, blob_hash)
        self._adopt(
            TextDataset.from_path(
                cache, entities=entities, corpus=corpus, create_inverse_triples=create_inverse_triples
            )
        )


@parse_docdata
class WN11Text(KGBertDataset):
    """WordNet for triple classification, with names and with published false triples.

    ---
    name: WN11 with text
    citation:
        author: Socher
        year: 2013
        link: https://papers.nips.cc/paper/5028-reasoning-with-neural-tensor-networks-for-knowledge-base-completion
    statistics:
        entities: 38588
        relations: 11
        training: 110361
        testing: 10493
        validation: 2606
        triples: 123460
    """

    folder = "WN11"
    files: ClassVar = {
        "dev.tsv": "8d7fea5e5a8c1e88839597e08aa5e89417d8262a",
        "entity2text.txt": "39c0893120f0536e7f4b69ea19b9640c17643308",
        "relation2text.txt": "1a00ac60ec36890140b5412dac9bdf762795033a",
        "test.tsv": "1deb8374fd84673c6b9b9b42693510bef1c471d6",
        "train.tsv": "9167ca18898948d1af35dac8fbbc250feb9b236f",
    }


@parse_docdata
class FB13Text(KGBertDataset):
    """People of Freebase for triple classification, with KG-BERT's text and with published false triples.

    ---
    name: FB13 with text
    citation:
        author: Socher
        year: 2013
        link: https://papers.nips.cc/paper/5028-reasoning-with-neural-tensor-networks-for-knowledge-base-completion
    statistics:
        entities: 75043
        relations: 13
        training: 316232
        testing: 23733
        validation: 5908
        triples: 345873
    """

    folder = "FB13"
    files: ClassVar = {
        "dev.tsv": "c4cd123c10a9badf3784856858ab64f60825b271",
        "entity2text.txt": "526ff6a5ed5551b5e9bf110d0256711bc5043226",
        "entity2text_capital.txt": "80896c5e308c52299ea0e942609172c4fec03f25",
        "relation2text.txt": "9a7319d16140938c5b85788389dee47207330dd2",
        "test.tsv": "a0d4fbbc0705b390166ece47f68c00cecaf1c3fb",
        "train.tsv": "6a18588d0229f351c513ee64075400e90cb54387",
    }


@parse_docdata
class WN18Text(KGBertDataset):
    """WordNet for link prediction, with names and glosses. Most test triples have their inverse in training.

    ---
    name: WN18 with text
    citation:
        author: Bordes
        year: 2014
        link: https://arxiv.org/abs/1301.3485
    statistics:
        entities: 40943
        relations: 18
        training: 141442
        testing: 5000
        validation: 5000
        triples: 151442
    """

    folder = "WN18"
    files: ClassVar = {
        "dev.tsv": "c1c2887f4d13d31b6ba7eb2db76d9a1cceff32f3",
        "entity2text.txt": "cc2f8e4d840708179384a963d78b63f0bba2c09f",
        "relation2text.txt": "2de49b20cd812d1b59fdb6824939fa7ccc971a24",
        "test.tsv": "bfe2c36df29688b44a8de7ef5e0ddb99da80fe01",
        "train.tsv": "62d8f58c1ed57dd870360d1872e52ab7aa10b4df",
    }


@parse_docdata
class WN18RRText(KGBertDataset):
    """WN18 without its inverse relations, with names and glosses.

    ---
    name: WN18RR with text
    citation:
        author: Dettmers
        year: 2018
        link: https://arxiv.org/abs/1707.01476
    statistics:
        entities: 40943
        relations: 11
        training: 86835
        testing: 3134
        validation: 3034
        triples: 93003
    """

    folder = "WN18RR"
    files: ClassVar = {
        "dev.tsv": "ca0bf43869c6b537b667b4f284c6074078bd0013",
        "entity2text.txt": "cc2f8e4d840708179384a963d78b63f0bba2c09f",
        "relation2text.txt": "97d2fef4b22ce2f41e7f269add597a919d087280",
        "test.tsv": "fbd87d236e7183fc60c9320895a714d3f4716da0",
        "train.tsv": "7c7d11ee21594d729ef90f20ecef3adf7573109d",
    }


@parse_docdata
class FB15kText(KGBertDataset):
    """Freebase for link prediction, with names and descriptions. Most test triples have an inverse in training.

    ---
    name: FB15k with text
    citation:
        author: Bordes
        year: 2013
        link: https://papers.nips.cc/paper/5071-translating-embeddings-for-modeling-multi-relational-data
    statistics:
        entities: 14951
        relations: 1345
        training: 483142
        testing: 59071
        validation: 50000
        triples: 592213
    """

    folder = "FB15K"
    files: ClassVar = {
        "dev.tsv": "1479a924846f0d2402631e2c1519e1197505f998",
        "entity2text.txt": "0114f9a7e45f741f1fee7cf9954fe1884b9e5e3a",
        "entity2textlong.txt": "3f03705213f3886a6e45ec6131946ef77a5a0ed5",
        "relation2text.txt": "86c4328dc9b511b5263ce4738e4ef9a9d730ef69",
        "test.tsv": "6e9743a3135f8b6204d9eb5ebec25dff02217cb9",
        "train.tsv": "fe178130c7c4864d0419beb88c3fb4cdfd52acf9",
    }


@parse_docdata
class FB15k237Text(KGBertDataset):
    """FB15k without its inverse and near-duplicate relations, with names and descriptions.

    ---
    name: FB15k-237 with text
    citation:
        author: Toutanova
        year: 2015
        link: https://aclanthology.org/W15-4007/
    statistics:
        entities: 14541
        relations: 237
        training: 272115
        testing: 20466
        validation: 17535
        triples: 310116
    """

    folder = "FB15k-237"
    files: ClassVar = {
        "dev.tsv": "1eb92bf5af311b25748db1b5d85db39cb34ba2e8",
        "entity2text.txt": "0114f9a7e45f741f1fee7cf9954fe1884b9e5e3a",
        "entity2textlong.txt": "3f03705213f3886a6e45ec6131946ef77a5a0ed5",
        "relation2text.txt": "0a874ee7facc61eef56cbb14fbcb9c66dab3db06",
        "test.tsv": "01f6b3bf2fdc68b4913e816ac859921b740d09ee",
        "train.tsv": "64905fe4545b7f2f75454d0b6fd52dfdcab90ed4",
    }
