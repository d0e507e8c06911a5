"""The places in a text that speak of a term."""

import regex

from pykeen_ate.curation.common.proposals import Proposal
from pykeen_ate.text.table import TextRecord
from pykeen_ate.text.tokens import stem, token_offsets, tokenize

__all__ = ["NAME", "WORD", "highlight", "mark_evidence"]

NAME, WORD = "name", "word"
#: Shorter words are mostly "of", "the" and their like.
_MIN_WORD_LENGTH = 4
_NEGATIONS = {"non", "anti", "not", "no"}
_HYPHENS = {"-", "‐", "‑"}


def highlight(text: str, other: TextRecord, language: str) -> list[tuple[str, str]]:
    """Cut a text into pieces, each marked as a whole ``NAME`` of the other term, as a ``WORD`` of its name, or not.

    Case and inflection do not matter, and "non-X" does not speak of X.
    """
    words, spans = tokenize(text, language), token_offsets(text, language)
    stems = _stems(words, language)
    names = sorted(
        filter(None, (_stems(tokenize(name, language), language) for name in other.names)), key=len, reverse=True
    )
    long_words = [word for word in tokenize(other.label, language) if len(word) >= _MIN_WORD_LENGTH]
    parts = set(_stems(long_words, language))
    pieces, written, position = [], 0, 0
    while position < len(stems):
        length = next((len(name) for name in names if stems[position : position + len(name)] == name), 0)
        before = [word for word in words[max(0, position - 2) : position] if word not in _HYPHENS][-1:]
        if (length or stems[position] in parts) and _NEGATIONS.isdisjoint(before):
            start, end = spans[position][0], spans[position + max(length, 1) - 1][1]
            pieces += [(text[written:start], ""), (text[start:end], NAME if length else WORD)]
            written = end
        position += max(length, 1)
    return [piece for piece in (*pieces, (text[written:], "")) if piece[0]]


def mark_evidence(row: Proposal) -> list[tuple[str, str]]:
    """Cut a row's evidence into pieces, each marked as the mention of its ``"head"``, of its ``"tail"``, or not."""
    roles = {words: role for role, words in (("head", row.head_mention), ("tail", row.tail_mention)) if words}
    if not roles:
        return [(row.evidence, "")]
    # A name does not count inside a longer word, unless it stands nowhere else, as in a script without spaces.
    whole = {words: rf"(?<!\w){regex.escape(words)}(?!\w)" for words in sorted(roles, key=len, reverse=True)}
    patterns = [own if regex.search(own, row.evidence) else regex.escape(words) for words, own in whole.items()]
    pieces = regex.split(f"({'|'.join(patterns)})", row.evidence)
    return [(piece, roles.get(piece, "")) for piece in pieces if piece]


def _stems(words: list[str], language: str) -> list[str]:
    return [word.removesuffix("s") for word in stem(words, language)]  # the stemmer leaves plurals such as "RNAs"
