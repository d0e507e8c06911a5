"""OBO ontologies, parsed by fastobo."""

import collections
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from pykeen_ate.datasets.readers.files import decode
from pykeen_ate.datasets.readers.graph import Graph
from pykeen_ate.datasets.readers.ontology import (
    EQUIVALENT_TO,
    INSTANCE_OF,
    IS_A,
    build_graph,
    list_counts,
    make_record,
    shorten,
)
from pykeen_ate.errors import InputError, require_extra
from pykeen_ate.text.table import TextRecord

__all__ = ["read_obo"]

_COMMON_TAGS = {"id", "name", "def", "comment", "synonym", "is_obsolete"}
_TAGS = {
    "[Term]": {*_COMMON_TAGS, IS_A, "relationship", "intersection_of", EQUIVALENT_TO, INSTANCE_OF},
    "[Typedef]": {*_COMMON_TAGS, "inverse_of", "is_symmetric"},
}
# fastobo crashes on an instance that has a relationship, so instances are read as terms.
_STANZAS = {"[term]": "[Term]", "[instance]": "[Term]", "[typedef]": "[Typedef]"}
_CLAUSE = re.compile(r"([\w-]+)\s*:\s*(.*)")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"(?=\s+[A-Z\[{!]|\s*\[|$)')

_Clauses = Mapping[str, Sequence[Any]]


def read_obo(path: Path, *, notes: list[str]) -> Graph:
    """Read terms with their names, definitions and synonyms, and ``is_a`` and other relationships as edges."""
    fastobo = require_extra("fastobo", extra="obo")
    unused: collections.Counter[str] = collections.Counter()
    text = "".join(line + "\n" for line in _wanted_lines(path, unused))
    terms: dict[str, dict[str, list[Any]]] = {}
    typedefs: dict[str, dict[str, list[Any]]] = {}
    try:
        frames = fastobo.iter(io.BytesIO(text.encode()), threads=1)
        for frame in tqdm(frames, desc="Reading", unit=" terms", delay=3, leave=False):
            # The format allows several stanzas for one id.
            stanzas = typedefs if isinstance(frame, fastobo.typedef.TypedefFrame) else terms
            clauses = stanzas.setdefault(_id(frame.id), collections.defaultdict(list))
            for clause in frame:
                clauses[clause.raw_tag()].append(clause)
    except SyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: this is not valid OBO ({error.msg}): {(error.text or '').strip()!r:.100}"
        ) from error
    if unused:
        notes.append(f"{path}: did not use the tag(s) {list_counts(unused)}")

    inverses = [(id_, _id(clause.typedef)) for id_, clauses in typedefs.items() for clause in clauses["inverse_of"]]
    inverses += [(id_, id_) for id_, clauses in typedefs.items() if any(c.symmetric for c in clauses["is_symmetric"])]
    return build_graph(
        str(path),
        edges=((id_, *edge) for id_, clauses in terms.items() for edge in _edges(clauses)),
        entities=[_record(path, id_, clauses) for id_, clauses in terms.items()],
        relations=[_record(path, id_, clauses) for id_, clauses in typedefs.items()],
        inverses=inverses,
        obsolete={
            id_ for id_, clauses in (terms | typedefs).items() if any(c.obsolete for c in clauses["is_obsolete"])
        },
        notes=notes,
    )


def _wanted_lines(path: Path, unused: collections.Counter[str]) -> Iterator[str]:
    """Blank the lines that we do not use, so that a flaw in a date or a cross-reference does not stop the parser."""
    stanza = None
    for number, line in enumerate(map(str.strip, decode(path).split("\n")), start=1):
        clause = _CLAUSE.fullmatch(line)
        tag, value = (clause[1].lower(), clause[2]) if clause else ("", "")
        if line.startswith("[") and (opening := line.partition("!")[0].strip().lower()) in _STANZAS:
            yield (stanza := _STANZAS[opening])
        elif stanza is None:
            if tag == "id":
                raise InputError(f"{path}, line {number}: an id must follow a line [Term] or [Typedef].")
            if tag == "import":
                unused[tag] += 1
            yield ""
        elif not clause:
            yield "" if line.startswith(("!", "#")) else line
        elif tag not in _TAGS[stanza] or not value:
            unused[tag] += 1
            yield ""
        elif tag in ("def", "synonym") and (quoted := _QUOTED.match(value)):
            yield f"{tag}: {quoted[0]} {'EXACT ' * (tag == 'synonym')}[]"
        else:
            yield f"relationship: {INSTANCE_OF} {value}" if tag == INSTANCE_OF else f"{tag}: {value}"


def _id(identifier: Any) -> str:
    if hasattr(identifier, "prefix"):
        return f"{identifier.prefix}:{identifier.local}"
    return shorten(getattr(identifier, "unescaped", None) or str(identifier))


def _edges(clauses: _Clauses) -> Iterator[tuple[str, str]]:
    for tag in (IS_A, EQUIVALENT_TO):
        yield from ((tag, _id(clause.term)) for clause in clauses[tag])
    for clause in [*clauses["relationship"], *clauses["intersection_of"]]:
        yield IS_A if clause.typedef is None else _id(clause.typedef), _id(clause.term)


def _record(path: Path, id_: str, clauses: _Clauses) -> TextRecord:
    names = [*dict.fromkeys(clause.name.strip() for clause in clauses["name"])]
    definitions = [*dict.fromkeys(clause.definition.strip() for clause in clauses["def"])]
    for kind, values in [("names", names), ("definitions", definitions)]:
        if len(values) > 1:
            raise InputError(
                f"{path}: the id {id_!r} has two {kind}, {values[0]!r:.60} and {values[1]!r:.60}. Keep one."
            )
    comments = [clause.comment for clause in clauses["comment"]]
    return make_record(id_, names, definitions + comments, (clause.synonym.desc for clause in clauses["synonym"]))
