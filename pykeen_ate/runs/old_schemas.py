"""The declarations of a run in format 2, restated so that every proof from them is sound.

That format mixed counted inverses with declared ones, and did not say which edges came from an ontology's classes.
Where the run leaves this open, no rule applies, and the model judges.

So such a run inherits edges only between terms with OBO ids, reverses an ontology's edges only in SKOS and between
instances, and drops an inverse that its triples alone would have suggested. A run in format 1 has only its hierarchy.
"""

import dataclasses
import re

import numpy as np

from pykeen_ate.datasets.readers.ontology import EQUIVALENT_TO
from pykeen_ate.datasets.readers.rdf_terms import SKOS
from pykeen_ate.graph.schema import Schema
from pykeen_ate.graph.twins import find_twins
from pykeen_ate.runs.graph import RunGraph

__all__ = ["migrate_schema"]

#: The readers of ontologies added this pair to every schema, after the file's own inverses.
_ONTOLOGY_MARK = (EQUIVALENT_TO, EQUIVALENT_TO)
#: An id such as ``GO:0008150``. Only OBO files and the OBO Foundry's IRIs give an ontology's terms such ids.
_OBO_ID = re.compile(r"[A-Za-z]\w*:[^/:#]+")


def migrate_schema(graph: RunGraph, version: int) -> RunGraph:
    """Give a stored graph the declarations that follow from what it holds. Format 1 stored none."""
    if version != 2:
        return graph
    triples = np.concatenate([part.numpy() for part in graph.splits.values()])
    schema = dataclasses.replace(graph.schema, inverses=_declared_inverses(graph, triples))
    if _ONTOLOGY_MARK in schema.inverses:
        schema |= _ontology_schema(graph, triples)
    return dataclasses.replace(graph, schema=schema)


def _declared_inverses(graph: RunGraph, triples: np.ndarray) -> tuple[tuple[str, str], ...]:
    """Drop the pairs that counting would have found. They were stored after the declared ones."""
    inverses = list(graph.schema.inverses)
    if not inverses or inverses[-1] == _ONTOLOGY_MARK:
        return tuple(inverses)
    ids = list(graph.relations.positions)
    # An update counted on a split of its own, which the run does not hold. All triples together come closest to it.
    twins = [*find_twins(graph.splits["training"].numpy()), *find_twins(np.unique(triples, axis=0))]
    counted = {(ids[pair.first], ids[pair.second]) for pair in twins if pair.is_inverse and pair.is_exact}
    while inverses and inverses[-1] in counted - {_ONTOLOGY_MARK}:
        inverses.pop()
    return tuple(inverses)


def _ontology_schema(graph: RunGraph, triples: np.ndarray) -> Schema:
    """Reverse no edge but SKOS's and those between individuals, and inherit only between terms with OBO ids."""
    schema = graph.schema
    entities = np.array(list(graph.entities.positions), dtype=object)
    relations = np.array(list(graph.relations.positions), dtype=object)

    def stated(*ids: str) -> np.ndarray:
        return triples[np.isin(relations, ids)[triples[:, 1]]]

    others = set(relations) - {*schema.broader, *schema.narrower, *schema.instance_of, EQUIVALENT_TO}
    existential = {id_ for id_ in others if not id_.startswith(SKOS)}
    has_obo_id = np.array([_OBO_ID.fullmatch(id_) is not None for id_ in entities])
    doubtful = existential.intersection(relations[np.unique(triples[~has_obo_id[triples[:, 0]], 1])])
    memberships = stated(*schema.instance_of)
    classes = np.union1d(stated(*schema.broader, *schema.narrower)[:, ::2], memberships[:, 2])
    return Schema(
        equivalent=(EQUIVALENT_TO,),
        existential=tuple(sorted(existential)),
        not_inherited=tuple(sorted(doubtful)),
        individuals=tuple(entities[np.setdiff1d(memberships[:, 0], classes)]),
    )
