"""Accepted proposals in the formats that ontology tools read."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from pykeen_ate.curation.decisions import Outcome
from pykeen_ate.curation.exports.kgcl import write_kgcl
from pykeen_ate.curation.exports.patch import Patch
from pykeen_ate.curation.exports.robot import write_robot
from pykeen_ate.curation.exports.sssom import write_sssom
from pykeen_ate.curation.exports.triples import write_triples
from pykeen_ate.errors import InputError

__all__ = ["FORMATS", "Export", "export"]


class Format(NamedTuple):
    """One way to write changes."""

    title: str
    purpose: str
    ending: str
    write: Callable[[Patch], str]


FORMATS = {
    "kgcl": Format("KGCL", "Commands that OAK applies to the ontology's file.", ".kgcl", write_kgcl),
    "robot": Format("ROBOT template", "New terms and new edges.", ".robot.tsv", write_robot),
    "sssom": Format("SSSOM", "Merges, as exact matches.", ".sssom.tsv", write_sssom),
    "tsv": Format("Triples", "New edges, as head, relation and tail.", ".triples.tsv", write_triples),
}


@dataclasses.dataclass(frozen=True)
class Export:
    """A file's text, and what a curator must know before using it."""

    text: str
    #: Each accepted change that the text lacks, or holds in another form, with its row and the reason.
    notes: list[str]

    def __str__(self) -> str:
        return self.text


def export(outcome: Outcome, format: str, *, first_id: str | None = None) -> Export:
    """Write what decisions do to a graph, as far as a format can express it.

    :param format: ``kgcl``, ``robot``, ``sssom`` or ``tsv``
    :param first_id: such as ``PATO:0100000``; new terms that came without an id are numbered from it
    """
    if format.lower() not in FORMATS:
        raise InputError(f"There is no format {format!r}. Choose one of {', '.join(FORMATS)}.")
    patch = Patch(outcome, first_id)
    text = FORMATS[format.lower()].write(patch)
    return Export(text, patch.notes())
