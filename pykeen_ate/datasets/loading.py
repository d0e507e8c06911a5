"""A path or a registered name to a dataset."""

import difflib
import os
from pathlib import Path

import pykeen.datasets
from pystow.utils import DownloadError

from pykeen_ate.datasets.context import CorpusSource
from pykeen_ate.datasets.dataset import TextDataset
from pykeen_ate.datasets.named import FB13Text, FB15k237Text, FB15kText, WN11Text, WN18RRText, WN18Text
from pykeen_ate.datasets.path import TextPathDataset
from pykeen_ate.datasets.readers import Columns, Reader, TextSource
from pykeen_ate.datasets.readers.columns import TRIPLE_ROLES, parse_columns
from pykeen_ate.datasets.wordnet_sample import WordNetSample
from pykeen_ate.errors import InputError

__all__ = ["load_dataset"]

# Known by name also in a checkout that is not installed, where no entry point registers them.
_OWN_DATASETS = (WordNetSample, WN11Text, FB13Text, WN18Text, WN18RRText, FB15kText, FB15k237Text)


def load_dataset(
    data: str | os.PathLike[str],
    *,
    entities: TextSource | None = None,
    corpus: CorpusSource | None = None,
    create_inverse_triples: bool = False,
    seed: int = 0,
    language: str = "en",
    columns: Columns = None,
    relation: str | None = None,
) -> TextDataset:
    """Load a file, a folder or, if no such path exists, the registered dataset of that name.

    The options are those of :meth:`TextDataset.from_path`. A registered dataset keeps its own splits.
    """
    if not isinstance(data, str) or Path(data).expanduser().exists():
        return TextDataset.from_path(
            data,
            entities=entities,
            corpus=corpus,
            create_inverse_triples=create_inverse_triples,
            seed=seed,
            language=language,
            columns=columns,
            relation=relation,
        )
    registered = [*pykeen.datasets.dataset_resolver, *_OWN_DATASETS]
    classes = {cls.__name__.lower(): cls for cls in registered if cls is not TextPathDataset}
    key = data.lower().replace("-", "").replace("_", "")
    if key not in classes:
        near = [classes[name].__name__ for name in difflib.get_close_matches(key, classes)]
        advice = f"Did you mean {' or '.join(near)}?" if near else "`pykeen ls datasets` lists the names."
        raise InputError(f"{data!r} is neither a file, a folder nor a registered dataset. {advice}")
    if relation is not None or parse_columns(columns, TRIPLE_ROLES) or (columns and entities is None):
        raise InputError(f"{data} is a registered dataset, and --relation and --columns apply to your own tables only.")
    if entities is not None and (columns or language != "en"):
        entities = Reader(columns, language=language).read_text(entities).entities
    try:
        # Not through get_dataset, whose cache damages labels such as 00260881 and NA.
        dataset = TextDataset.from_dataset(classes[key]())
    except (OSError, DownloadError) as error:
        raise InputError(f"Cannot load the dataset {data}: {' '.join(str(error).split())}") from error
    return dataset.replace(
        entities=entities, corpus=... if corpus is None else corpus, create_inverse_triples=create_inverse_triples
    )
