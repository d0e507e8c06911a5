"""Wiki markup to running text, with the places and targets of its links."""

import dataclasses
import re

from pykeen_ate.errors import InputError, require_extra
from pykeen_ate.mentions.documents import MAX_NESTING, Document, Span

__all__ = ["strip_markup"]

# Comments and tags go first, in linear time: they hold no prose, and unclosed ones make the parser slow.
_HIDDEN_START = re.compile(
    r"<!--|<(ref|math|chem|gallery|timeline|imagemap|score|source|syntaxhighlight|pre|nowiki|table)\b[^<>]*(?<!/)>",
    flags=re.IGNORECASE,
)
_TAG = re.compile(r"</?([a-zA-Z]+)\b[^<>]*>")
_STYLE = re.compile(r"'{2,}|__[A-Z]+__")
_BRACKET = re.compile(r"\{\{|\[\[|\{\||\[(?=\w+://|//)|\}\}|\]\]?|\|\}(?!\})")
_NOT_PROSE = re.compile(r"\s*(?i:file|image|media|category)\s*:|[a-z]{2,3}(-[a-z]+)*:")
_LINK_TRAIL = re.compile(r"[a-z]*")


def strip_markup(page: Document) -> Document:
    """Drop a page's templates, tables, references, images and headings, and turn its links into spans."""
    mwparserfromhell = require_extra("mwparserfromhell", extra="wikipedia")
    nodes = mwparserfromhell.nodes

    markup = _STYLE.sub("", _TAG.sub(lambda tag: " " if tag[1].lower() == "br" else "", _drop_hidden(page.text)))
    # What is left of "<" opens no tag, and the parser would take quadratic time to find that out.
    markup = markup.replace("<", "&lt;")
    pieces, links, length = [], [], 0
    for node in mwparserfromhell.parse(_drop_templates(markup, page), skip_style_tags=True).nodes:
        piece = ""
        if isinstance(node, nodes.Text):
            # Each list item is a line, and a paragraph's lines are not wrapped.
            piece = node.value.replace("\n", "\n\n")
        elif isinstance(node, nodes.HTMLEntity):
            piece = node.normalize().encode(errors="replace").decode()
        elif isinstance(node, nodes.ExternalLink) and node.title:
            piece = node.title.strip_code()
        elif isinstance(node, nodes.Wikilink) and not _NOT_PROSE.match(str(node.title)):
            target = node.title.strip_code()
            piece = node.text.strip_code() if node.text else target.lstrip(":")
            if piece.replace("_", " ").strip():
                links.append(Span(length, length + len(piece), target))
        pieces.append(piece)
        length += len(piece)
    text = "".join(pieces)
    # [[bus]]es is one link.
    spans = (link._replace(end=trail.end()) for link in links if (trail := _LINK_TRAIL.match(text, link.end)))
    return dataclasses.replace(page, text=text, spans=tuple(spans))


def _drop_hidden(markup: str) -> str:
    pieces, position, unclosed = [], 0, set()
    for start in _HIDDEN_START.finditer(markup):
        closer = f"</{start[1].lower()}\\s*>" if start[1] else "-->"
        if start.start() < position or closer in unclosed:
            continue
        if end := re.compile(closer, flags=re.IGNORECASE).search(markup, start.end()):
            pieces.append(markup[position : start.start()])
            position = end.end()
        else:
            unclosed.add(closer)
    return "".join(pieces) + markup[position:]


def _drop_templates(markup: str, page: Document) -> str:
    """Cut out templates and tables, which are half of a page, and refuse brackets that are nested too deeply."""
    closers = {"{{": "}}", "{|": "|}", "[[": "]]", "[": "]"}
    open_at: dict[str, list[int]] = {closer: [] for closer in closers.values()}
    cuts: list[tuple[int, int]] = []
    for bracket in _BRACKET.finditer(markup):
        if bracket[0] in closers:
            open_at[closers[bracket[0]]].append(bracket.start())
            if len(open_at[closers[bracket[0]]]) > MAX_NESTING:
                raise InputError(
                    f"{page.page_location}: '{page.title}' nests {bracket[0]} more than {MAX_NESTING} levels deep."
                )
        elif starts := open_at[bracket[0]] or (open_at["]"] if bracket[0] == "]]" else []):
            start = starts.pop()
            if bracket[0].endswith("}"):
                while cuts and cuts[-1][0] > start:
                    cuts.pop()
                cuts.append((start, bracket.end()))
    edges = [0, *(edge for cut in cuts for edge in cut), len(markup)]
    return "".join(markup[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
