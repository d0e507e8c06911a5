"""Replacing a sentence's two entities by a head tag and a tail tag (An et al., section 4.1)."""

from typing import TYPE_CHECKING

import numpy as np

from pykeen_ate.errors import InputError

if TYPE_CHECKING:
    from pykeen_ate.mentions.store import Mentions

__all__ = ["tag_sentences", "window"]


def tag_sentences(
    mentions: "Mentions", rows: np.ndarray, swapped: np.ndarray, max_tokens: int
) -> tuple[np.ndarray, np.ndarray]:
    """Do the work of :meth:`Mentions.tagged`."""
    if max_tokens < 2:
        raise InputError(f"A mention needs room for its two tags, but max_tokens is {max_tokens}.")
    first_is_left = mentions.first_end[rows] <= mentions.second_start[rows]
    starts = mentions.first_start[rows], mentions.second_start[rows]
    ends = mentions.first_end[rows], mentions.second_end[rows]
    left, right_start = np.minimum(*starts), np.maximum(*starts)
    left_end, right_end = np.minimum(*ends), np.maximum(*ends)
    sentence_start = mentions.starts[mentions.sentence[rows]]
    sentence_length = mentions.starts[mentions.sentence[rows] + 1] - sentence_start

    # From here on, `left`, `right` and `shown` are positions in the tagged sentence.
    right = left + 1 + right_start - left_end
    length = (right + 1 + sentence_length - right_end).astype(np.int32)
    shown = window(left, right, length, max_tokens)
    is_left, is_right = shown == left[:, None], shown == right[:, None]
    is_padding = shown >= length[:, None]

    shown += (shown > left[:, None]) * (left_end - left - 1)[:, None] + (shown > right[:, None]) * (
        right_end - right_start - 1
    )[:, None]
    tokens = mentions.tokens.take(sentence_start[:, None] + shown, mode="clip")
    head_is_left = first_is_left != swapped
    tokens[is_padding] = -1
    tokens[is_left] = len(mentions.words) + ~head_is_left
    tokens[is_right] = len(mentions.words) + head_is_left
    return tokens, np.minimum(length, max_tokens).astype(np.int64)


def window(left: np.ndarray, right: np.ndarray, length: np.ndarray, size: int) -> np.ndarray:
    """Choose ``size`` positions: half of them around each tag, or one run if those halves would overlap."""
    left_size, right_size = size // 2, size - size // 2
    left_start = np.maximum(left - left_size // 2, 0)
    right_start = np.minimum(right - right_size // 2, length - right_size)
    gap = right_start - left_start - left_size
    centred = np.clip(left - (size - (right - left + 1)) // 2, 0, np.maximum(length - size, 0))
    steps = np.arange(size, dtype=np.int32)
    return np.where(gap > 0, left_start, centred)[:, None] + steps + np.maximum(gap, 0)[:, None] * (steps >= left_size)
