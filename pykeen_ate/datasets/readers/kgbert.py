"""The text files of KG-BERT's layout (Yao et al. 2019), which most papers on graphs with text use.

These are ``entity2text.txt``, ``entity2textlong.txt`` and ``relation2text.txt``. Where the ids are WordNet's offsets,
"name, gloss" is split at its first comma. Text for an entity that is in no triple is counted and not kept.
"""

import re
from pathlib import Path

from pykeen_ate.datasets.readers.records import clean_text
from pykeen_ate.errors import InputError
from pykeen_ate.tables.files import decode
from pykeen_ate.tables.rows import compose
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["KGBERT_FILES", "has_kgbert_text", "read_kgbert_text"]

_TEXT, _LONG_TEXT, _RELATIONS = "entity2text.txt", "entity2textlong.txt", "relation2text.txt"
#: FB13 keeps its names in these, and longer text in ``entity2text.txt``.
_NAMES = ("entity2text_capital.txt", "entity2textshort.txt")
#: The layout's files other than its splits. The last two only list ids.
KGBERT_FILES = {_TEXT, _LONG_TEXT, _RELATIONS, *_NAMES, "entities.txt", "relations.txt"}


def has_kgbert_text(folder: Path) -> bool:
    """Tell whether a folder keeps its text as KG-BERT does."""
    return any((folder / name).is_file() for name in (_TEXT, *_NAMES))


def read_kgbert_text(folder: Path, *, notes: list[str]) -> tuple[TextTable, TextTable]:
    """Read the text of the entities and of the relations."""
    texts = _read_pairs(folder / _TEXT, notes)
    names = _read_pairs(folder / _NAMES[0], notes) or _read_pairs(folder / _NAMES[1], notes)
    if names:
        descriptions = {id_: text for id_, text in texts.items() if text.casefold() != names.get(id_, "").casefold()}
    elif all(re.fullmatch(r"\d{8}", id_) for id_ in texts):  # WordNet's offsets, whose text is "name, gloss"
        names = {id_: text.partition(", ")[0] for id_, text in texts.items()}
        descriptions = {id_: text.partition(", ")[2] for id_, text in texts.items()}
    else:
        names, descriptions = texts, {}
    descriptions |= {id_: _unescape(text) for id_, text in _read_pairs(folder / _LONG_TEXT, notes).items()}
    return (
        TextTable(TextRecord(id_, names.get(id_, ""), descriptions.get(id_, "")) for id_ in names | descriptions),
        TextTable(TextRecord(*pair) for pair in _read_pairs(folder / _RELATIONS, notes).items()),
    )


def _read_pairs(path: Path, notes: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    repeats, unread = 0, []
    for number, line in enumerate(decode(path).split("\n") if path.is_file() else (), start=1):
        id_, _, text = line.partition("\t")
        id_, text = compose(id_.strip()), clean_text(text)
        if id_ and text:
            repeats += pairs.get(id_, text) != text
            pairs[id_] = text
        elif id_ or text:
            unread.append(number)
    if path.is_file() and not pairs:
        raise InputError(f"{path} has no line with an id, a tab and a text.")
    if unread:
        notes.append(f"{path}: skipped {len(unread):,} line(s) that lack an id, a tab or a text, from line {unread[0]}")
    if repeats:
        notes.append(f"{path}: {repeats:,} line(s) give an id a second text, which replaces the first as in KG-BERT")
    return pairs


def _unescape(text: str) -> str:
    """Undo the quoting that Freebase's descriptions keep from its dump."""
    if literal := re.fullmatch(r'"(.*)"@en', text):
        text = literal[1]
    return " ".join(re.sub(r'\\+([nrt"])', lambda escape: '"' if escape[1] == '"' else " ", text).split())
