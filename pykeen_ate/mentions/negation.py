"""Mentions that say what something is not."""

import itertools

import numpy as np
import regex

from pykeen_ate.arrays import first_of_groups
from pykeen_ate.mentions.store import Kind, Mentions
from pykeen_ate.text.language import ENGLISH
from pykeen_ate.text.tokens import token_offsets

__all__ = ["is_denied", "is_negated"]

#: As stems. Unlike "not", each of these binds to the very next name.
_NEGATING_PREFIXES = {"non", "anti"}
_HYPHENS = {"-", "‐", "‑"}

#: Words that deny the rest of their clause. "NO" is nitric oxide, "No. 5" a number, and "not only" affirms.
_DENIAL = regex.compile(
    r"\b(?:[Nn]ot(?! (?:only|just|merely|least)\b)|[Nn]o(?=\s+[^\s.\d])(?! (?:less|fewer|doubt)\b)|[Nn]ever|[Nn]either"
    r"|[Nn]or(?!-)|[Nn]one|[Cc]annot|[Ww]ithout|[Ff]ail(?:s|ed|ing|ure)? to|[Uu]nable to|unaffected|unchanged|unaltered"
    r"|unrelated|ineffective)\b|n['’]t\b"
)
_CLAUSE_END = regex.compile(
    r"[,;:](?!\d)|\b(?:but|whereas|while|although|though|yet|because|which|who|when|where|until)\b"
    # "no evidence that X causes Y" goes on
    r"|(?<!\b(?:evidence|proof|sign|true|(?:show|prove|find|found|suggest|indicate|confirm|support)\w*) )\bthat\b"
    # "X causes Y and does not cause Z", "X cures Y with no pain"
    r"|\b(?:and|with)(?= (?:\w+ )?(?:not|no|never|cannot|failed|\w+n['’]t)\b)|\bwithout\b"
)
#: What may interrupt a clause without ending it.
_ASIDE = regex.compile(r"\([^()]*\)|, (?:however|in fact|therefore|though),")


def is_negated(mentions: Mentions) -> np.ndarray:
    """Mark the rows that are no support: a name follows "non" or "anti", or a corpus's sentence :func:`is_denied`."""
    if not len(mentions):
        return np.zeros(0, dtype=bool)
    offsets = mentions.starts[mentions.sentence]

    def stands_before(words: set[str], starts: np.ndarray, distance: int) -> np.ndarray:
        is_wanted = np.array([word in words for word in mentions.words])
        return (starts >= distance) & is_wanted[mentions.tokens.take(offsets + starts - distance, mode="clip")]

    negated = np.zeros(len(mentions), dtype=bool)
    for starts in (mentions.first_start, mentions.second_start):
        negated |= stands_before(_NEGATING_PREFIXES, starts, 1)
        negated |= stands_before(_NEGATING_PREFIXES, starts, 2) & stands_before(_HYPHENS, starts, 1)
    in_corpus = np.flatnonzero(mentions.kinds[mentions.sentence] == Kind.CORPUS)
    negated[in_corpus] |= is_denied(mentions, in_corpus)
    return negated


def is_denied(mentions: Mentions, rows: np.ndarray) -> np.ndarray:
    """Mark those of some rows whose English sentence denies a link between the two entities.

    That is so if a name follows a denial within its clause ("X did not cause Y"; "X, but not Y, causes Z"), or if a
    denial ends the clause of the later name ("X and Y are not related").
    """
    denied = np.zeros(len(rows), dtype=bool)
    if mentions.language != ENGLISH:
        return denied
    sentences = mentions.sentence[rows]
    order = np.argsort(sentences, kind="stable")
    for own in np.split(order, np.flatnonzero(first_of_groups(sentences[order])))[1:]:
        text = mentions.texts[sentences[own[0]]]
        if not _DENIAL.search(text):
            continue
        bounds = (mentions.first_start, mentions.first_end, mentions.second_start, mentions.second_end)
        spans = np.sort([bound[rows[own]] for bound in bounds], axis=0)
        for opening, denial, closing in _denials(text):
            names = spans[::2]
            is_in_name = ((names <= denial) & (denial < spans[1::2])).any(axis=0)
            follows = ((denial < names) & (names < closing)).any(axis=0)
            ends_clause = (opening <= names[1]) & (names[1] < denial)
            denied[own] |= (follows | ends_clause) & ~is_in_name
    return denied


def _denials(text: str) -> list[tuple[int, int, int]]:
    """Give for each denial the first token of its clause, its own token, and the token after the clause."""
    asides = [match.span() for match in _ASIDE.finditer(text)]
    plain = _ASIDE.sub(lambda match: " " * len(match[0]), text)
    ends = [0, *(match.start() for match in _CLAUSE_END.finditer(plain)), len(text)]
    token_ends = np.array(token_offsets(text))[:, 1]
    found = []
    for match in _DENIAL.finditer(text):
        clauses = [*asides, *itertools.pairwise(ends)]
        start, end = next((start, end) for start, end in clauses if start <= match.start() < end)
        found.append(tuple(token_ends.searchsorted([start, match.start(), end], side="right")))
    return found
