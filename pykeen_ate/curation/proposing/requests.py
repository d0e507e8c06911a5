"""The sheet of requested terms that a curator keeps."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from pykeen_ate.curation.answers.knowledge import Knowledge
from pykeen_ate.curation.common.identifiers import is_provisional, provisional_id, spelling
from pykeen_ate.curation.common.names import Names, fold
from pykeen_ate.datasets.readers import TableSource, read_sheet
from pykeen_ate.datasets.readers.text import split_list
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord

__all__ = ["MAX_REQUESTS", "Request", "find_parents", "read_requests"]

MAX_REQUESTS = 20_000


def _with_openings(words: str, openings: str) -> str:
    return " ".join(opening + word for word in words.split() for opening in ("", *openings.split()))


_NEW = "term class new newterm requested requestedterm proposed suggested preferred"
_SUGGESTED = "suggested proposed requested"
_HEADERS = {
    "id": _with_openings("id identifier curie iri", f"{_NEW} request temporary temp"),
    "name": _with_openings("name label", f"{_NEW} pref") + " | term newterm requestedterm proposedterm preferredterm",
    "definition": _with_openings("definition description", f"{_NEW} text textual") + " def gloss",
    "aliases": _with_openings("synonyms synonym aliases alias", f"{_NEW} exact hasexact") + " altlabel altlabels",
    "type": "type types category entitytype",
    "parent": _with_openings("parentid parenttermid parentcurie parentiri", _SUGGESTED),
    "parent name": _with_openings("parent parents parentterm parentclass superclass", _SUGGESTED)
    + f" isa subclassof broader broaderterm | {_with_openings('parentlabel parentname', _SUGGESTED)}",
}
#: What a ROBOT template has in its second row, in the column of names.
_ROBOT_LABELS = {"LABEL", "A rdfs:label"}
#: What people type in a cell that they have nothing for.
_NOTHING = re.compile(r"[-?.\u2013\u2014]*|n/a|n\.a\.|none|t\.?b\.?[adc]\.?|unknown", flags=re.IGNORECASE)
#: The same where an id belongs, such as ``GO:XXXXXXX``. Elsewhere these could be real names.
_NO_ID = re.compile(rf"(\w+:)?({_NOTHING.pattern}|na|new|new term|pending|to ?do|\d*x{{3,}})", flags=re.IGNORECASE)
_ROW_NUMBER = re.compile(r"#? ?(\d+)(\.0?|\))?")
#: A comma between synonyms. One in brackets, or between a chemical's locants as in ``1,2-`` and ``N,N-``, is none.
_COMMA = re.compile(r",(?![^(\[]*[)\]])(?:\s+|(?<=[^\W\d]{2},))")
#: Cuts ``PATO:0000014 ! color`` and ``color (PATO:0000014)`` into an id and a name.
_BESIDE = re.compile(r"\s!\s|[()\[\]]")


@dataclasses.dataclass(frozen=True)
class Request:
    """A term that someone has asked for."""

    record: TextRecord
    #: The cells of suggested parents as they were typed: that for ids, and that for names.
    parents: tuple[str, str]
    #: The file and the line, for messages.
    place: str


def read_requests(source: TableSource, knowledge: Knowledge, notes: list[str]) -> tuple[list[Request], list[str]]:
    """Read the requests that can be answered, and say what is wrong with each of the others.

    A request without an id gets a provisional one from its name, which is the same in every sheet.
    """
    problems: list[str] = []
    sheet = read_sheet(source, _HEADERS, notes=notes, problems=problems)
    if "name" not in sheet:
        found = f"Its header has {', '.join(map(repr, sheet.columns[:10]))}. " if len(sheet.columns) else ""
        way_out = "Start it with a header such as: Label, Definition, Synonyms, Suggested parent. Label alone will do."
        raise InputError(f"{sheet.attrs['name']} has no column of names. {found}{way_out}")
    if len(sheet) > MAX_REQUESTS:
        raise InputError(f"{sheet.attrs['name']} has {len(sheet):,} requests. Give at most {MAX_REQUESTS:,} at a time.")
    if unused := [name for name in sheet if name not in _HEADERS]:
        notes.append(f"{sheet.attrs['name']}: did not use the column(s) {', '.join(map(repr, unused))}")
    if len(sheet) and sheet["name"].iloc[0] in _ROBOT_LABELS:
        notes.append(
            f"{sheet.attrs['name']}, {sheet.index.name} {sheet.index[0]}: skipped a ROBOT template's instructions"
        )
        sheet = sheet[1:]
    sheet = sheet.reindex(columns=[*_HEADERS], fill_value="")
    row_numbers = _row_numbers(sheet["id"].tolist(), knowledge)
    if row_numbers:
        notes.append(f"{sheet.attrs['name']}: read the numbers in the column of ids as row numbers")
    synonyms = _split_synonyms(sheet["aliases"].tolist(), sheet["name"].tolist(), sheet.attrs["name"], notes)

    requests: dict[str, Request] = {}
    provisional, id_of_row = _ProvisionalIds(knowledge), dict[str, str]()
    for line, row, aliases in zip(sheet.index, sheet.to_dict("records"), synonyms, strict=True):
        place = f"{sheet.attrs['name']}, {sheet.index.name} {line}"
        try:
            record = _to_record(row, aliases)
            if row["id"] in row_numbers or (
                _NO_ID.fullmatch(row["id"]) and row["id"] not in knowledge.entities.positions
            ):
                record = dataclasses.replace(record, id=provisional.choose(record, requests))
            _check_id(record, knowledge, requests)
        except InputError as error:
            problems.append(f"{place}: {error}")
        else:
            requests[record.id] = Request(record, (row["parent"], row["parent name"]), place)
            id_of_row |= {row["id"]: record.id} if row["id"] in row_numbers else {}
    return [_with_parent_row(request, id_of_row, knowledge) for request in requests.values()], problems


def _row_numbers(ids: Sequence[str], knowledge: Knowledge) -> set[str]:
    """Find the cells that number the rows. Where the graph's own ids are numbers, only 1, 2, 3 and so on do."""
    numbers = {cell: int(match[1]) for cell in ids if (match := _ROW_NUMBER.fullmatch(cell))}
    if not numbers or sorted(numbers.values()) == [*range(1, len(numbers) + 1)]:
        return set(numbers)
    has_numeric_ids = 2 * sum(record.id.isdecimal() for record in knowledge.run.entities) > len(knowledge.run.entities)
    return set() if has_numeric_ids else set(numbers)


def _with_parent_row(request: Request, id_of_row: Mapping[str, str], knowledge: Knowledge) -> Request:
    """Read a parent that is given as the number of another request's row."""
    by_id, by_name = (x if x in knowledge.entities.positions else id_of_row.get(x, x) for x in request.parents)
    return dataclasses.replace(request, parents=(by_id, by_name))


def _split_synonyms(cells: Sequence[str], names: Sequence[str], source: str, notes: list[str]) -> list[Sequence[str]]:
    """Cut each cell at bars, semicolons or line breaks, or else at commas. In a column with a bar, commas are text."""
    lists: list[Sequence[str]] = [split_list(cell) for cell in cells]
    has_bars, examples = any("|" in cell for cell in cells), []
    for row, (cell, name) in enumerate(zip(cells, names, strict=True)):
        parts = [*dict.fromkeys(filter(None, map(str.strip, _COMMA.split(cell))))]
        is_inverted_name = sorted(fold(cell).replace(",", " ").split()) == sorted(fold(name).split())
        if len(parts) > 1 and lists[row] == (cell,) and not is_inverted_name:
            examples.append(cell)
            lists[row] = lists[row] if has_bars else parts
    if examples and has_bars:
        notes.append(f"{source}: read {examples[0]!r:.60} as one synonym, since this column has | between synonyms")
    elif examples:
        notes.append(f"{source}: cut synonyms at commas, as in {examples[0]!r:.60}. End a cell with | to keep them")
    return lists


def _to_record(row: Mapping[str, str], synonyms: Sequence[str]) -> TextRecord:
    name, definition = " ".join(row["name"].split()), row["definition"]
    if not any(map(str.isalnum, name)):
        raise InputError("the request has no name, so it was not placed.")
    aliases = tuple(alias for alias in synonyms if not _NOTHING.fullmatch(alias) and alias != name)
    types = tuple(own for own in split_list(row["type"]) if not _NOTHING.fullmatch(own))
    return TextRecord(row["id"], name, "" if _NOTHING.fullmatch(definition) else definition, aliases, types=types)


class _ProvisionalIds:
    """Gives requests their provisional ids. One that the decisions or the run have already stays with its name."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._taken = {x.id: x for x in _provisional_terms(knowledge) if x.name and is_provisional(x.id)}
        self._by_name = collections.defaultdict(list)
        for record in self._taken.values():
            self._by_name[spelling(record.name)].append(record)

    def choose(self, record: TextRecord, in_sheet: Collection[str]) -> str:
        """Give an id that is not in the sheet yet. A repeated name gets ``-2``, ``-3`` and so on."""
        namesakes = self._by_name.get(spelling(record.name), ())
        namesakes = sorted(namesakes, key=lambda other: (other.description != record.description, other.id))
        first = provisional_id(record.name)
        if first in self._taken and self._taken[first] not in namesakes:
            first = provisional_id(record.name, with_hash=True)
        numbered = (id_ for number in itertools.count(2) if (id_ := f"{first}-{number}") not in self._taken)
        ids = itertools.chain((other.id for other in namesakes), [first], numbered)
        return next(id_ for id_ in ids if id_ not in in_sheet)


def _provisional_terms(knowledge: Knowledge) -> Iterator[TextRecord]:
    """Yield the terms that may have a provisional id, with those of rejected rows."""
    for row in knowledge.decisions:
        yield from row.new_terms
    yield from knowledge.entities


def _check_id(record: TextRecord, knowledge: Knowledge, earlier: Mapping[str, Request]) -> None:
    id_, schema, way_out = record.id, knowledge.run.schema, "It was not placed. Give it another id, or none."
    if "\t" in id_ or "\n" in id_:
        raise InputError(f"the id {id_!r} holds a tab or a line break. {way_out}")
    if id_ in earlier:
        raise InputError(f"the request {earlier[id_].record.name!r} has the id {id_!r} too. {way_out}")
    if (entity := knowledge.entities.positions.get(id_)) is None:
        if id_ in schema.entity_ids or id_ in schema.obsolete:
            raise InputError(f"{id_!r} was the id of another term. {way_out}")
    elif fold(knowledge.entities[entity].label) != fold(record.name):
        raise InputError(f"{id_!r} is the id of {knowledge.entities[entity].label!r}. {way_out}")
    elif entity < len(knowledge.run.entities) and knowledge.facts.degrees[entity]:
        raise InputError(f"{record.name!r} is in the graph already as {id_!r}, so it was not placed.")


def find_parents(cells: tuple[str, str], names: Names, problems: list[str]) -> Iterator[int]:
    """Yield the entities that a request's cells of suggested parents name, and say what is wrong with the rest."""
    by_id = [*_find_all(cells[0], names, problems)]
    yield from by_id
    # Beside a good id, a name may well be ambiguous or out of date.
    yield from _find_all(cells[1], names, [] if by_id else problems)


def _find_all(cell: str, names: Names, problems: list[str]) -> Iterator[int]:
    for text in [cell] if cell and _find(cell, names) is not None else split_list(cell):
        found = [_find_one(text, names)]
        if not names.matches(text) and None not in (between := [_find_one(x, names) for x in text.split(",")]):
            found = between
        if found != [None]:
            yield from (entity for entity in found if entity is not None)
        elif not _NO_ID.fullmatch(text):
            try:
                yield names.find(text)
            except InputError as error:
                problems.append(f"its suggested parent was not judged. {error}")


def _find_one(text: str, names: Names) -> int | None:
    """Find an entity by a name, which may be quoted, or by the id that stands beside a name."""
    if _NOTHING.fullmatch(text := text.strip()):
        return None
    parts = [text, text.strip("'\""), *(word for word in _BESIDE.sub(" ", text).split() if ":" in word)]
    return next((entity for part in parts if (entity := _find(part, names)) is not None), None)


def _find(text: str, names: Names) -> int | None:
    matches = names.matches(text)
    return matches[0] if len(matches) == 1 else None
