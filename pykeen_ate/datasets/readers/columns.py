"""The roles that a table's columns can play, the headers that usually mean each, and the user's own choice.

Letter case, spaces and punctuation in a header are ignored. A role's own name outranks its other headers, such as
these:

===========  =================================================================================================
role         other headers
===========  =================================================================================================
head         subject, source, from, child, head_id
relation     predicate, relationship, property, link, interaction, type, and label if it holds no truth values
tail         object, target, to, parent, tail_id
label        labels, truth, is_true, ground_truth
id           entity, identifier, iri, curie, term id, class id
name         label, title, term, term name, preferred label, full name
description  definition, gloss, comment, text
aliases      synonyms, exact synonyms, alt_labels
type         category
===========  =================================================================================================

Without a table of entities, ``x_name`` and ``x_type`` beside the ids in ``x``, ``x_id`` or ``x_index`` give the roles
``head_name``, ``head_type``, ``tail_name`` and ``tail_type``, if both ends have them.
"""

import collections
import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pykeen_ate.errors import InputError

__all__ = [
    "ENTITY_ROLES",
    "LIST_ROLES",
    "QUALIFIERS",
    "RELATION_ROLES",
    "TRIPLE_ROLES",
    "Columns",
    "Roles",
    "find_roles",
    "header_key",
    "id_space",
    "parse_columns",
]

#: The user's choice: ``"head=from,tail=3,label="``, or the same as a mapping. A column is given by its header or by
#: its number, from 1. Nothing, or ``None``, says that no column has the role.
Columns: TypeAlias = str | Mapping[str, str | int | Sequence[str | int] | None] | None
#: Each role's headers, normalised by :func:`header_key` and separated by spaces. A ``|`` separates ranks: in
#: ``"name | label title"``, the headers ``label`` and ``title`` count only if the table has no header ``name``.
Roles: TypeAlias = Mapping[str, str]


def _joined(openings: str, endings: str) -> str:
    """Combine words, where a dash is the empty word: ``("head tail", "- id")`` gives ``head headid tail tailid``."""
    return " ".join(a + b for a in openings.split() for b in endings.split()).replace("-", "")


def _side(neo4j: str, own: str, others: str, letters: str) -> str:
    """List the headers of the head or the tail, from the surest to the loosest."""
    ids, names = "- id entity node", _joined(f"{own} {others}", "name label")
    return f"{neo4j} | {_joined(own, ids)} | {_joined(others, ids)} | {names} | {letters}"


_ASPECTS = "direction aspect formorvariant part derivative"
#: Biolink's qualifiers that change what an edge states, in the order in which they are read as a phrase.
QUALIFIERS = [
    *(f"subject{aspect}qualifier" for aspect in _ASPECTS.split()),
    "qualifiedpredicate",
    *(f"object{aspect}qualifier" for aspect in _ASPECTS.split()),
    "directionqualifier",
    "aspectqualifier",
    "causalmechanismqualifier",
]
_BIOLINK_QUALIFIERS = _joined("- biolink", " ".join(QUALIFIERS))

_RELATIONS, _LINKS = "relation predicate relationship", "property rel pred edge link interaction"
TRIPLE_ROLES = {
    "head": _side(":startid", "head", "subject source from subj src start node1 entity1 child", "term | h s"),
    "relation": f":type | {_joined(_RELATIONS, '- id type')} | {_joined(_LINKS, '- type kind')} type kind "
    f"propertyid relid | {_joined(f'{_RELATIONS} {_LINKS}', 'name label')} | r p",
    "tail": _side(":endid", "tail", "object target to obj dst destination end node2 entity2 parent", "t o"),
    "label": "truth istrue groundtruth truthvalue label labels",
    "negated": "negated",
    "qualifier": f"{_BIOLINK_QUALIFIERS} {_joined('qualifiedsubject qualifiedobject', _ASPECTS)}",
    # These have no headers of their own: they follow the head's and the tail's, as x_name follows x_id.
    **dict.fromkeys(["head_name", "tail_name", "head_type", "tail_type"], ""),
}

_OWNERS = "entity relation node term class concept item product"
_SYNONYMS = "alias aliases synonym synonyms"
_TEXT_ROLES = {
    "id": f":id | id | {_joined(f'- {_OWNERS}', 'id identifier')} | {_joined(f'- {_OWNERS}', 'iri uri curie')} "
    "| entity relation node key code",
    "name": f"name | {_joined(f'pref preferred full display {_OWNERS}', 'name label title')} preferredterm "
    "| label title term",
    "description": f"description | {_joined(f'- text textual long {_OWNERS}', 'description definition definitions')} "
    "gloss desc def | abstract comment summary text",
    "aliases": f"{_joined(f'- exact hasexact {_OWNERS}', _SYNONYMS)} "
    + _joined("alt alternative", "label labels name names term terms"),
    **{f"{scope}_aliases": _joined(f"{scope} has{scope}", _SYNONYMS) for scope in ("broad", "narrow", "related")},
    "short_description": "shortdescription",
    "wikipedia_title": "wikipediatitle",
    "alt_ids": "altid altids alternativeid alternativeids",
    "replaced_by": "replacedby",
}
ENTITY_ROLES = _TEXT_ROLES | {
    "type": f":label | {_joined('- entity node', 'category categories')} | {_joined('- entity node', 'type types')}",
    "text": "",
    "disjoint_with": "disjointwith disjointfrom",
}
RELATION_ROLES = _TEXT_ROLES | {
    "inverse": "inverse inverseof",
    "symmetric": "symmetric issymmetric",
    "transitive": "transitive istransitive",
    "hierarchy": "hierarchy",
    "inherited": "inherited isinherited",
    "acyclic": "acyclic isacyclic",
    "irreflexive": "irreflexive isirreflexive",
    "head_types": "headtype headtypes",
    "tail_types": "tailtype tailtypes",
}
#: The roles that several columns may share.
LIST_ROLES = {"aliases", "broad_aliases", "narrow_aliases", "related_aliases", "alt_ids", "text", "type", "qualifier"}
LIST_ROLES |= {"head_types", "tail_types"}

# A header of Neo4j's import files is name:KEYWORD(id space){options} or name:datatype.
_NEO4J_KEYWORD = re.compile(r"(?:.*:((?i:ID|START_ID|END_ID)|LABEL|TYPE|IGNORE)|:(\w+))(?:\((.*)\))?(?:\{.*\})?")
_NEO4J_DATATYPE = re.compile(r":(string|int|long|float|double|boolean)(\[\])?$", flags=re.IGNORECASE)


def header_key(cell: str) -> str:
    """Normalise a header: ``Head ID`` gives ``headid``. Neo4j's keywords keep their colon, as in ``:startid``."""
    keyword = _NEO4J_KEYWORD.fullmatch(cell)
    word = keyword[1] or keyword[2] if keyword else _NEO4J_DATATYPE.sub("", cell)
    return ":" * bool(keyword) + re.sub(r"[\W_]+", "", word).casefold()


def id_space(cell: str) -> str:
    """Give what goes before the ids under a header: ``"Movie:"`` for Neo4j's ``movieId:ID(Movie)``, or nothing."""
    keyword = _NEO4J_KEYWORD.fullmatch(cell)
    return f"{keyword[3]}:" if keyword and keyword[3] else ""


def find_roles(header: Sequence[str], roles: Roles) -> dict[str, list[int]]:
    """Give, for each role that a header names, the positions of all the columns that could play it."""
    keys = [header_key(cell) for cell in header]
    found = {}
    for role, headers in roles.items():
        ranks = ([n for n, key in enumerate(keys) if key in rank] for rank in map(str.split, headers.split("|")))
        if positions := next(filter(None, ranks), None):
            found[role] = positions
    return found


def parse_columns(columns: Columns, roles: Roles) -> dict[str, list[str]]:
    """Give the columns that the user chose for each of these roles."""
    pairs: list[tuple[str, Any]] = []
    if isinstance(columns, str):
        # A header may hold a comma itself.
        for item in filter(None, re.split(r",\s*(?=\w+\s*=|$)", columns.strip())):
            role, equals, column = item.partition("=")
            if not equals:
                raise InputError(f"--columns takes pairs such as head=from,relation=type,tail=to, not {item!r:.60}.")
            pairs.append((role, column))
    elif columns is not None:
        for role, value in columns.items():
            pairs += [(role, column) for column in (value if isinstance(value, list | tuple) else [value])]

    known, chosen = [*TRIPLE_ROLES, *ENTITY_ROLES], collections.defaultdict[str, list[str]](list)
    for role, value in pairs:
        if (role := str(role).strip().lower()) not in known:
            near = difflib.get_close_matches(role, known) or known
            raise InputError(f"--columns has no role {role!r:.60}. Write ROLE=COLUMN, with one of {', '.join(near)}.")
        chosen[role] += filter(None, ["" if value is None else str(value).strip()])
        if len(chosen[role]) > 1 and role not in LIST_ROLES:
            raise InputError(f"--columns gives {role} two columns, {' and '.join(map(repr, chosen[role]))}. Give one.")
    return {role: named for role, named in chosen.items() if role in roles}
