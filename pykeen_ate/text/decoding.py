"""A user's text file to strings. It is UTF-8, unless its byte-order mark says UTF-16."""

import io
import itertools
from collections.abc import Iterable, Iterator

import webencodings

from pykeen_ate.errors import InputError

__all__ = ["decode_pieces", "split_lines"]

_ADVICE = 'Save the file as UTF-8; in Excel, choose the file type "CSV UTF-8".'


def decode_pieces(chunks: Iterable[bytes], name: object) -> Iterator[str]:
    r"""Yield a file's text in pieces that are not empty, with every line ending in ``\n``.

    :param chunks: the file's bytes, cut anywhere and none of them empty. A file in binary mode will do.
    :param name: what messages call the file
    :raises InputError: with the line, if the file has another encoding
    """
    decoder = webencodings.IncrementalDecoder(webencodings.UTF8, errors="strict")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    line = 1
    for chunk in itertools.chain(chunks, [b""]):
        try:
            piece = newlines.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding).count("\n")
            problem = f"this is not {error.encoding.upper()} text, so the file has another encoding or is damaged"
            raise InputError(f"{name}, line {line}: {problem}. {_ADVICE}") from error
        if "\0" in piece:
            line += piece.count("\n", 0, piece.index("\0"))
            problem = "this has NUL bytes, as UTF-32 and UTF-16 without a byte-order mark do, so it is not UTF-8 text"
            raise InputError(f"{name}, line {line}: {problem}. {_ADVICE}")
        line += piece.count("\n")
        if piece:
            yield piece


def split_lines(pieces: Iterable[str]) -> Iterator[str]:
    r"""Yield a text's lines, each with its ``\n``, and without the byte-order mark that joining files leaves."""
    unfinished: list[str] = []
    for piece in pieces:
        *lines, rest = piece.split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished = []
        unfinished.append(rest)
        yield from (line.removeprefix("\ufeff") + "\n" for line in lines)
    if last := "".join(unfinished).removeprefix("\ufeff"):
        yield last
