"""Cleaning names, aliases and former ids, for the readers of both tables and ontologies."""

import collections
import re
from collections.abc import Collection, Iterable
from typing import Any

from pykeen_ate.text.table import EXACT, SCOPES

__all__ = ["clean_description", "clean_text", "replacements", "scope_aliases"]

# The target has to be an address, since chemists write [Fe(CN)6](3-).
_MARKDOWN_LINK = re.compile(
    r"!?\[((?:[^\[\]]|\[[^\[\]]*+\])*+)\]"
    r"\(<?(?:\w+://|mailto:|www\.|\.{0,2}/|#|[\w/-]+\.(?:md|html?)\b)(?:[^()]|\([^()]*+\))*+\)"
)


def clean_description(text: str) -> str:
    """Do as :func:`clean_text`, and put the words of each Markdown link in its place."""
    return clean_text(_MARKDOWN_LINK.sub(r"\1", text))


def clean_text(text: str) -> str:
    """Strip a text, and make its no-break spaces ordinary ones, so that a name can be found by typing it."""
    return text.replace("\xa0", " ").strip()


def scope_aliases(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Give a record's fields for pairs of an alias and its scope. An alias that has several scopes gets the closest."""
    scopes: dict[str, str] = {}
    for alias, scope in pairs:
        scopes[alias] = min(scope, scopes.get(alias, scope), key=SCOPES.index)
    return {"aliases": tuple(scopes), "alias_scopes": tuple(scopes.values()) if {*scopes.values()} - {EXACT} else ()}


def replacements(pairs: Iterable[tuple[str, str]], in_use: Collection[str] = ()) -> dict[str, str]:
    """Map each former id to its present one, unless it has several successors or is itself still in use."""
    successors = collections.defaultdict(set)
    for former, present in pairs:
        if former not in in_use and former != present:
            successors[former].add(present)
    return {former: present.pop() for former, present in successors.items() if len(present) == 1}
