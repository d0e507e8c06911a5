"""Re-DocRED as a graph whose facts stand in long sentences."""

import gzip
import itertools
import json
from pathlib import Path

import pandas as pd

from pykeen_ate.datasets import TextDataset
from pykeen_ate.storage import cache_directory


def to_records(passage: dict, ids: list[str]) -> list[dict]:
    """Turn a passage's token spans into character spans. ``ids`` name its entities."""
    records: list[dict] = [
        {"title": str(position), "sentences": [" ".join(tokens)], "spans": []}
        for position, tokens in enumerate(passage["sents"])
    ]
    for vertex, places in enumerate(passage["vertexSet"]):
        for place in places:
            starts = [0, *itertools.accumulate(len(token) + 1 for token in passage["sents"][place["sent_id"]])]
            span = {
                "start": starts[place["pos"][0]],
                "end": starts[place["pos"][1]] - 1,
                "entity": ids[vertex],
            }
            records[place["sent_id"]]["spans"].append(span)
    return records


def load_redocred(folder: Path) -> TextDataset:
    """Pool the facts of the dev and test passages, and split them anew. The passages are the corpus.

    Entities of one name and type are merged. Their description is their type and the first sentence that names them.
    """
    entities, triples, records = dict[str, tuple[str, str]](), [], []
    for split in ("dev", "test"):
        for passage in json.loads(gzip.decompress((folder / f"{split}_revised.json.gz").read_bytes())):
            firsts = [(" ".join(places[0]["name"].split()), places[0]["type"]) for places in passage["vertexSet"]]
            ids = [f"{kind}/{name}" for name, kind in firsts]
            for id_, (name, kind), places in zip(ids, firsts, passage["vertexSet"], strict=True):
                sentence = " ".join(passage["sents"][places[0]["sent_id"]])
                entities.setdefault(id_, (name, f"{kind}. {sentence}"))
            triples += [(ids[fact["h"]], fact["r"], ids[fact["t"]]) for fact in passage["labels"]]
            records += to_records(passage, ids)
    linked = {entity for head, _, tail in triples for entity in (head, tail)}
    for record in records:
        record["spans"] = [span for span in record["spans"] if span["entity"] in linked]
    corpus = cache_directory("benchmarks") / "redocred.jsonl"
    corpus.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    return TextDataset.from_frames(
        pd.DataFrame(sorted(set(triples)), columns=["head", "relation", "tail"]),
        entities=pd.DataFrame([(x, *entities[x]) for x in sorted(linked)], columns=["id", "name", "description"]),
        corpus=corpus,
    )
