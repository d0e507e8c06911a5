"""A graph of labels to PyKEEN factories that share their ids."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from pykeen.triples import TriplesFactory

from pykeen_ate.datasets.alignment import check_overlap
from pykeen_ate.datasets.context import LabelledTriples
from pykeen_ate.datasets.readers import COLUMNS, StatedGraph
from pykeen_ate.errors import InputError
from pykeen_ate.graph.splits import hold_out, unique_rows
from pykeen_ate.graph.twins import Twins, find_twins, number_facts

__all__ = ["IndexedGraph", "index_graph"]

#: The share of the triples that a missing validation or test split gets, and the most triples. More would only take
#: long to rank, and be missed in training.
HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 5000
#: With fewer false rows than this share, the most accurate threshold is to call nearly everything true.
MIN_FALSE_SHARE = 0.25
FEW_VALIDATION_TRIPLES = 20
#: A note names so many pairs of twin relations.
_MAX_TWINS_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class IndexedGraph:
    """All three splits, in ids."""

    factories: Mapping[str, TriplesFactory]
    labelled: Mapping[str, LabelledTriples]
    #: The false triples that are not among ``labelled``, shape ``(n, 3)``.
    rejected: torch.Tensor


def index_graph(graph: StatedGraph, *, seed: int, notes: list[str]) -> IndexedGraph:
    """Give ids to entities and relations in the order of their labels, and make the splits that are missing."""
    frames = graph.splits.values()
    linked = sorted({label for frame in frames for side in ("head", "tail") for label in frame[side].unique()})
    if graph.entities:
        check_overlap(graph.entities, linked)
    entity_to_id = _number({*linked, *graph.entities.positions})
    relation_to_id = _number({label for frame in frames for label in frame["relation"].unique()})

    if graph.relations and relation_to_id.keys().isdisjoint(graph.relations.positions):
        notes.append(f"the relations' text, with ids such as {graph.relations[0].id!r}, fits no relation of a triple")

    _refuse_contradictions(graph.splits["training"])
    facts, labelled = {}, {}
    for split, frame in graph.splits.items():
        triples = _to_ids(frame, entity_to_id, relation_to_id)
        if "label" in frame:
            labelled[split] = LabelledTriples(torch.tensor(triples), torch.tensor((frame["label"] == "1").to_numpy()))
            triples = triples[labelled[split].labels.numpy()]
        facts[split] = unique_rows(triples)
        if not len(triples):
            raise InputError(f"The {split} triples are all labelled false: there must be true ones too.")
        if repeats := len(triples) - len(facts[split]):
            notes.append(f"merged {repeats:,} repeated {split} triple(s)")

    missing = [split for split in ("validation", "testing") if split not in facts]
    names, found = list(relation_to_id), find_twins(facts["training"])
    declared = _declared_twins(graph, relation_to_id)
    _note_twins(found, names, notes)
    _note_leaks(facts, [*declared, *(twins for twins in found if twins.is_mutual)], notes)
    share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(facts["training"]))
    if missing:
        parts = hold_out(facts["training"], [share] * len(missing), seed=seed, twins=[*found, *declared])
        facts |= dict(zip(["training", *missing], parts, strict=True))
        together = ", keeping the triples that state one fact together" if found else ""
        notes.append(f"held out the {' and '.join(missing)} triples at random, with seed {seed}{together}")
    rejected = _sort_false_rows(labelled, {split: facts[split] for split in missing}, share, seed, notes)
    if len(facts["validation"]) < FEW_VALIDATION_TRIPLES <= HELD_OUT_SHARE * len(facts["training"]):
        notes.append(
            f"thresholds and settings are fitted on only {len(facts['validation'])} validation triple(s), and will be "
            "poor. Give more, or none, so that a tenth of the triples is held out"
        )

    factories = {split: TriplesFactory(torch.tensor(facts[split]), entity_to_id, relation_to_id) for split in facts}
    return IndexedGraph(factories, labelled, rejected)


def _declared_twins(graph: StatedGraph, relation_to_id: Mapping[str, int]) -> list[Twins]:
    # A relation without triples still links two relations that are both its inverse.
    ids = collections.defaultdict(itertools.count(len(relation_to_id)).__next__, relation_to_id)
    return [Twins(ids[first], ids[second]) for first, second in graph.schema.inverses]


def _note_twins(found: Sequence[Twins], names: Sequence[str], notes: list[str]) -> None:
    shown = [twins.describe(names) for twins in found[:_MAX_TWINS_SHOWN]]
    if len(found) > len(shown):
        shown.append(f"and {len(found) - len(shown):,} more such pairs of relations")
    if shown:
        notes.append("found in the triples: " + "; ".join(shown))


def _note_leaks(given: Mapping[str, np.ndarray], twins: Sequence[Twins], notes: list[str]) -> None:
    """Say how many of the test triples that the user gave have a twin among the training triples."""
    if not twins or "testing" not in given:
        return
    training, testing = given["training"], given["testing"]
    numbers = number_facts(np.concatenate([training, testing]), twins)
    if leaked := int((numbers[len(training) :] < len(training)).sum()):
        notes.append(
            f"{leaked:,} of the {len(testing):,} test triples restate a training triple, for instance in reverse, and "
            "are easy to predict"
        )


def _number(labels: set[str]) -> dict[str, int]:
    return {label: id_ for id_, label in enumerate(sorted(labels))}


def _to_ids(frame: pd.DataFrame, entity_to_id: Mapping[str, int], relation_to_id: Mapping[str, int]) -> np.ndarray:
    mappings = {"head": entity_to_id, "relation": relation_to_id, "tail": entity_to_id}
    columns = [[mapping[label] for label in frame[column].tolist()] for column, mapping in mappings.items()]
    return np.array(columns, dtype=np.int64).T.copy()


def _refuse_contradictions(frame: pd.DataFrame) -> None:
    rows = frame.drop_duplicates() if "label" in frame else frame[:0]
    if len(both := rows[rows.duplicated(COLUMNS)]):
        raise InputError(
            f"{len(both):,} training triple(s) are labelled both true and false, such as "
            f"{both[COLUMNS].iloc[0].tolist()}. Remove one of the two rows."
        )


def _sort_false_rows(
    labelled: dict[str, LabelledTriples], held_out: Mapping[str, np.ndarray], share: float, seed: int, notes: list[str]
) -> torch.Tensor:
    """Leave in ``labelled`` the splits that classification can use, and give the other false triples.

    :param held_out: the facts of the splits that we made. Each gets ``share`` of the training file's false triples.
    """
    false = np.empty((0, 3), dtype=np.int64)
    if (rows := labelled.pop("training", None)) is not None:
        false = np.random.default_rng(seed).permutation(unique_rows(rows.triples[~rows.labels].numpy()))
        count = round(share * len(false))
        for split, facts in held_out.items():
            if count >= MIN_FALSE_SHARE * (count + len(facts)):
                triples, false = np.concatenate([facts, false[:count]]), false[count:]
                labelled[split] = LabelledTriples(torch.tensor(triples), torch.arange(len(triples)) < len(facts))
    for split, rows in list(labelled.items()):
        count = int((~rows.labels).sum())
        # A test file is scored as it is, but nothing is fitted on it.
        if not count or (split == "validation" and count < MIN_FALSE_SHARE * len(rows)):
            false = np.concatenate([false, labelled.pop(split).triples[~rows.labels].numpy()])
            notes.append(
                f"only {count:,} of {len(rows):,} {split} rows are false, so classification samples false ones"
            )
    if len(false := unique_rows(false)):
        notes.append(f"set aside {len(false):,} false triple(s): they are not trained on, and are never suggested")
    return torch.tensor(false)
