"""Average precision and F1 of each relation filter on Re-DocRED, with its gold spans as links.

    python examples/benchmarks/relation_filters.py REDOCRED [--vector-corpus ARTICLES.jsonl.gz]

An item is a sentence, an ordered pair named in it, and a relation. It is positive if the sentence is evidence for that
fact, and negative if the fact does not hold. All other items are left out. Filters are fitted on the dev file's facts,
the cosine thresholds are the best ones for the dev file's items, and the figures are for the test file. The
paper's filters need word vectors, and are measured only if there is a corpus to train those on.
"""

import dataclasses
import gzip
import itertools
import json
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
from gensim.models import KeyedVectors, Word2Vec
from redocred import to_records
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

from pykeen_ate.mentions import Caps, Mentions, RelationFilter, build_index, filter_resolver
from pykeen_ate.mentions.filters import WordLookup
from pykeen_ate.mentions.filters.examples import best_f1_threshold
from pykeen_ate.mentions.readers import Corpus
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.tokens import stem, tokenize


@dataclasses.dataclass
class Split:
    """A file's rows and facts, and its items' labels of shape ``(rows, 2, relations)``: 1, 0, or -1 if left out."""

    mentions: Mentions
    triples: np.ndarray
    labels: np.ndarray

    def score(self, relation_filter: RelationFilter) -> tuple[np.ndarray, np.ndarray]:
        """Give the margin and the label of each item."""
        rows, swapped, relations = np.nonzero(self.labels >= 0)
        return relation_filter.margin(self.mentions, rows, swapped, relations), self.labels[self.labels >= 0] == 1


def read_split(path: Path, relations: TextTable) -> Split:
    """Index a Re-DocRED file, one record for each sentence."""
    passages = json.loads(gzip.decompress(path.read_bytes()))
    entities = TextTable(
        TextRecord(f"{number}/{vertex}")
        for number, passage in enumerate(passages)
        for vertex in range(len(passage["vertexSet"]))
    )
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "sentences.jsonl")
        records = (
            record
            for number, passage in enumerate(passages)
            for record in to_records(passage, [f"{number}/{vertex}" for vertex in range(len(passage["vertexSet"]))])
        )
        corpus.write_text("\n".join(map(json.dumps, records)))
        index = build_index(entities, corpus, Path(folder, "index"), workers=1, caps=Caps(max_entities=100))
        mentions = Mentions.concatenate(list(index.batches(entities)))

    facts = [(number, fact) for number, passage in enumerate(passages) for fact in passage["labels"]]
    ids = entities.positions
    triples = np.array([[ids[f"{n}/{f['h']}"], relations.positions[f["r"]], ids[f"{n}/{f['t']}"]] for n, f in facts])
    labels = np.zeros((len(mentions), 2, len(relations)), dtype=np.int8)
    for position, row, swapped in zip(*mentions.find(triples[:, 0], triples[:, 2]), strict=True):
        is_evidence = int(mentions.sources[mentions.sentence[row]]) in facts[position][1]["evidence"]
        labels[row, int(swapped), triples[position, 1]] = 1 if is_evidence else -1
    # A filter holds out whole documents, so from here on a sentence's source is its passage.
    passage_of = np.zeros(len(mentions.texts), dtype=int)
    passage_of[mentions.sentence] = [int(entities[entity].id.split("/")[0]) for entity in mentions.first.tolist()]
    return Split(dataclasses.replace(mentions, sources=list(map(str, passage_of))), triples, labels)


def train_vectors(corpus: Path, cache: Path, seed: int) -> WordLookup:
    """Train skip-gram vectors of stems, or read them from an earlier run."""
    if not cache.exists():
        paragraphs = [stem(tokenize(text)) for document in Corpus(corpus) for text in document.text.split("\n\n")]
        model = Word2Vec(paragraphs, vector_size=100, sg=1, sample=1e-4, epochs=2, workers=1, seed=seed)
        model.wv.save_word2vec_format(str(cache), binary=True)
    vectors = KeyedVectors.load_word2vec_format(str(cache), binary=True)
    centred = vectors.vectors - vectors.vectors.mean(axis=0)

    def look_up(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        keys = [word if word in vectors else stemmed for word, stemmed in zip(words, stem(words), strict=True)]
        rows = np.array([vectors.key_to_index.get(key, -1) for key in keys])
        return centred[rows], rows >= 0

    return look_up


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--vector-corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--vector-cache", default="skipgram.bin", type=click.Path(path_type=Path), show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(folder: Path, vector_corpus: Path | None, vector_cache: Path, seed: int) -> None:
    """Print one row for each filter."""
    relations = TextTable(itertools.starmap(TextRecord, pd.read_csv(folder / "relations.tsv", sep="\t").values))
    dev, test = (read_split(folder / f"{name}_revised.json.gz", relations) for name in ("dev", "test"))
    word_vectors = train_vectors(vector_corpus, vector_cache, seed) if vector_corpus else None
    # The cosine test is to know the test file's words, as it knows all of a corpus's. No test row comes with them.
    known = Mentions.concatenate([dev.mentions, test.mentions.subset(np.arange(0))])

    def fit(name: str, **options: float) -> RelationFilter:
        relation_filter = filter_resolver.make(name, options)
        return relation_filter.fit(known, dev.triples, relations, word_vectors=word_vectors, seed=seed)

    cosines = word_vectors and fit("embedding", threshold=-1)

    def paper_scores(split: Split) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Give the cosines, which rank the rejected items too. In the union, a lexical cue outranks any cosine."""
        if word_vectors is None:
            return {}
        (margins, labels), has_cue = split.score(cosines), split.score(fit("lexical"))[0] >= 0
        return {"embedding": (margins - 1, labels), "paper": (np.where(has_cue, 1, margins - 1), labels)}

    rankings = {name: ranking for name, (ranking, _) in paper_scores(test).items()}
    options = {
        name: {"threshold": best_f1_threshold(scores, labels, np.ones(len(labels)))}
        for name, (scores, labels) in paper_scores(dev).items()
    }
    table = []
    for name in ("none", *(("lexical", *rankings) if rankings else ()), "learned"):
        margins, labels = test.score(fit(name, **options.get(name, {})))
        precision, recall, f1, _ = precision_recall_fscore_support(labels, margins >= 0, average="binary")
        average_precision = average_precision_score(labels, rankings.get(name, margins))
        table.append(
            {"filter": name, "AP": average_precision, "precision": precision, "recall": recall, "F1": f1}
            | options.get(name, {})
        )
    click.echo(f"{len(labels):,} test items, {labels.sum():,} positive")
    click.echo(pd.DataFrame(table).to_string(index=False, float_format="{:.4f}".format, na_rep=""))


if __name__ == "__main__":
    main()
