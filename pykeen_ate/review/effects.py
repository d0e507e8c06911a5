"""What accepting one more row would do: the difference between the outcomes with it and without it."""

import dataclasses
from typing import NamedTuple

from pykeen_ate.curation.common.proposals import ACCEPT, ADD, MERGE, Edge, Proposal
from pykeen_ate.curation.decisions import Outcome, apply_decisions
from pykeen_ate.curation.decisions.draft import CYCLE, Change
from pykeen_ate.errors import InputError

__all__ = ["Effect", "effect_of"]


class Effect(NamedTuple):
    """A row's effect beyond its own edge, and beyond the edges that it moves if it is a merge."""

    removes: list[Edge]
    #: Edges that waited for this row, or that went as redundant and would no longer follow.
    adds: list[Edge]
    #: What of the row itself would have to wait, and why.
    waits: str = ""
    #: Why the row cannot be accepted, if it cannot.
    refusal: str = ""


def effect_of(row: Proposal, now: Outcome) -> Effect:
    """Apply the decisions together with an accepted row, and compare."""
    row = dataclasses.replace(row, decision=ACCEPT)
    try:
        after = apply_decisions(now.before, now.decisions.with_row(row))
    except InputError as error:
        return Effect([], [], refusal=str(error))

    def identity(change: Change) -> tuple[object, ...]:
        return change.row.key, change.action, change.edge

    earlier = set(map(identity, now.left_out))
    left_out = {change: reason for change, reason in after.left_out.items() if identity(change) not in earlier}
    for change, reason in left_out.items():
        undoes_another = change.action in {ADD, MERGE} and change.row.key != row.key
        if reason == CYCLE or undoes_another:
            return Effect(
                [], [], refusal=f"This cannot be accepted. It would leave out {after.describe(change)}: {reason}"
            )
    own = (change for change in left_out if change.row.key == row.key)
    waits = (f"For now, this leaves out {after.describe(change)}: {left_out[change]}" for change in own)

    def is_other(edge: Edge) -> bool:
        return edge != row.edge and not (row.action == MERGE and {row.head, row.tail}.intersection(edge[::2]))

    gone = [*_without(after.removed, now.removed), *_without(now.added, after.added)]
    come = [*_without(after.added, now.added), *_without(now.removed, after.removed)]
    return Effect([*filter(is_other, gone)], [*filter(is_other, come)], next(waits, ""))


def _without(edges: list[Edge], others: list[Edge]) -> list[Edge]:
    excluded = set(others)
    return [edge for edge in edges if edge not in excluded]
