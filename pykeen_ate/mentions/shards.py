"""One file of an index: sentences with their links, which are joined into pairs only when they are read."""

import dataclasses
import json
from pathlib import Path
from typing import Self

import numpy as np

from pykeen_ate.arrays import expand_ranges, first_of_groups, pack, pair_keys, to_starts
from pykeen_ate.mentions.stems import StemmedTexts
from pykeen_ate.mentions.store import Kind, Mentions
from pykeen_ate.mentions.tables import read_arrow, write_arrow

__all__ = ["LINK", "Shard", "join_links", "read_links"]

#: An entity at the tokens ``start:end`` of a sentence. The other fields are those of :class:`Mentions`.
LINK = np.dtype(
    [(name, np.int32) for name in ("sentence", "entity", "start", "end", "senses", "frequency", "name_rank")]
)
_STORED_FIELDS = [name for name in LINK.names or () if name != "sentence"]


@dataclasses.dataclass(frozen=True)
class Shard:
    """Sentences, their links sorted by sentence and place, and counts of what was read to find them."""

    texts: list[str]
    sources: list[str]
    offsets: np.ndarray
    places: list[str]
    stemmed: StemmedTexts
    links: np.ndarray
    counts: dict[str, int]

    def without_lone_links(self) -> Self:
        """Keep the sentences that give a pair."""
        kept = np.unique(join_links(self.links)[0]["sentence"])
        links = self.links[np.isin(self.links["sentence"], kept)]
        links["sentence"] = kept.searchsorted(links["sentence"])
        starts, ends = self.stemmed.starts[kept], self.stemmed.starts[kept + 1]
        tokens = self.stemmed.tokens[expand_ranges(starts, ends)[1]]
        return dataclasses.replace(
            self,
            texts=[self.texts[sentence] for sentence in kept],
            sources=[self.sources[sentence] for sentence in kept],
            offsets=self.offsets[kept],
            places=[self.places[sentence] for sentence in kept],
            stemmed=StemmedTexts(self.stemmed.words, tokens, to_starts(ends - starts)),
            links=links,
        )

    def to_mentions(self, left: np.ndarray, right: np.ndarray, entity_ids: np.ndarray, language: str) -> Mentions:
        """Make rows of joined links, giving each entity the id that ``entity_ids`` has at its position."""
        return Mentions(
            texts=self.texts,
            sources=self.sources,
            offsets=self.offsets,
            places=self.places,
            kinds=np.full(len(self.texts), Kind.CORPUS),
            words=self.stemmed.words,
            tokens=self.stemmed.tokens,
            starts=self.stemmed.starts,
            language=language,
            first=entity_ids[left["entity"]],
            second=entity_ids[right["entity"]],
            sentence=left["sentence"],
            first_start=left["start"],
            first_end=left["end"],
            second_start=right["start"],
            second_end=right["end"],
            senses=right["senses"],
            frequency=right["frequency"],
            name_rank=right["name_rank"],
            nested=np.zeros(len(left)),
        )

    def save(self, path: Path) -> None:
        """Write one Parquet row for each sentence."""
        import pyarrow as pa

        stems = pa.array(self.stemmed.words, pa.string()).take(self.stemmed.tokens)
        links = pa.StructArray.from_arrays([self.links[name].copy() for name in _STORED_FIELDS], _STORED_FIELDS)
        link_starts = self.links["sentence"].searchsorted(np.arange(len(self.texts) + 1))
        columns = {
            "source": pa.array(self.sources, pa.string()),
            "offset": self.offsets,
            "place": pa.array(self.places, pa.string()),
            "text": pa.array(self.texts, pa.string()),
            "stems": pa.ListArray.from_arrays(self.stemmed.starts, stems),
            "links": pa.ListArray.from_arrays(link_starts, links),
        }
        write_arrow(path, pa.table(columns, metadata={"counts": json.dumps(self.counts)}))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what :meth:`save` wrote."""
        table = read_arrow(path, ["source", "offset", "place", "text", "stems"])
        stems = table["stems"].combine_chunks()
        encoded = stems.flatten().dictionary_encode()
        starts = to_starts(np.array(stems.value_lengths()))
        stemmed = StemmedTexts(encoded.dictionary.to_pylist(), np.array(encoded.indices), starts)
        texts, sources = table["text"].to_pylist(), table["source"].to_pylist()
        # Before format 3, sentences had no place.
        places = table["place"].to_pylist() if "place" in table.column_names else [""] * len(texts)
        return cls(texts, sources, np.array(table["offset"]), places, stemmed, *read_links(path))


def read_links(path: Path) -> tuple[np.ndarray, dict[str, int]]:
    """Read a shard's links and counts without its text."""
    table = read_arrow(path, ["links"])
    column = table["links"].combine_chunks()
    values = column.flatten()
    links = np.zeros(len(values), dtype=LINK)
    links["sentence"] = np.array(column.value_parent_indices())
    for name in _STORED_FIELDS:
        links[name] = np.array(values.field(name))
    return links, json.loads(table.schema.metadata[b"counts"])


def join_links(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the left and right link of each pair in each sentence, where the two are closest without overlapping.

    The result is sorted by pair, and then by sentence.
    """
    sentence, entity, start, end = (
        np.ascontiguousarray(links[name]) for name in ("sentence", "entity", "start", "end")
    )
    left, right = expand_ranges(np.arange(len(links)) + 1, sentence.searchsorted(sentence, side="right"))
    apart = (entity[left] != entity[right]) & (end[left] <= start[right])
    left, right = left[apart], right[apart]
    pairs = pair_keys(entity[left], entity[right])
    order = np.lexsort((pack(sentence[left], start[right] - end[left]), pairs))
    order = order[first_of_groups(pairs[order]) | first_of_groups(sentence[left[order]])]
    return links[left[order]], links[right[order]]
