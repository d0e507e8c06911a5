"""The line of evidence beside a proposal: a sentence, a similar entity with the same edge, or a short path."""

from collections.abc import Sequence

import numpy as np

from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.curation.answers.rulings import chain_in_words, judge
from pykeen_ate.fusion.spaces import row_products
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.proofs import Triple
from pykeen_ate.mentions import Evidence, Kind
from pykeen_ate.mentions.negation import is_negated
from pykeen_ate.text.table import TextRecord

__all__ = ["definition", "find_evidence", "origin", "present_parents", "short_paths", "why"]

MAX_PATHS, _MAX_PARENTS, _MAX_QUOTED = 3, 4, 200
#: How many entities with the same edge are compared with the proposed one, and the least similarity worth naming.
_MAX_PEERS, _MIN_LIKENESS = 200, 0.2


def why(knowledge: Knowledge, triple: Triple) -> str:
    """Say why the rules entail or forbid a triple, and whether its label disagrees, or give nothing."""
    return judge(knowledge, triple).reason


def short_paths(knowledge: Knowledge, head: int, tail: int) -> list[str]:
    """Put into words a few paths of one or two edges between two entities, those through low degrees first."""
    graph = knowledge.facts
    first, last = (np.arange(*graph.starts[entity : entity + 2]) for entity in (head, tail))
    paths = [[edge] for edge in first[graph.targets[first] == tail]]
    first = first[~np.isin(graph.targets[first], [head, tail])]
    middles, left, right = np.intersect1d(graph.targets[first], graph.targets[last], return_indices=True)
    paths += [[first[left[x]], last[right[x]]] for x in graph.degrees[middles].argsort(kind="stable")[:MAX_PATHS]]
    edges = (np.stack([graph.anchors[x], graph.relations[x], graph.targets[x]], axis=1) for x in paths[:MAX_PATHS])
    return [chain_in_words(knowledge, as_triples(Directed.triples(path)), head) for path in edges]


def origin(sentence: Evidence, head: TextRecord, tail: TextRecord) -> str:
    """Say where a sentence comes from."""
    if sentence.kind == Kind.CORPUS:
        return sentence.citation
    name = {head.id: head.label, tail.id: tail.label}.get(sentence.source, sentence.source)
    if sentence.kind == Kind.NAME:
        return f"{'the name' if sentence.text == name else 'a synonym'} of {name}"
    return f"the description of {name}"


def definition(record: TextRecord) -> str:
    """Quote the start of a term's definition, if it has one."""
    if not record.description:
        return ""
    end = "..." if len(record.description) > _MAX_QUOTED else "."
    return f"The definition of {record.label}: {record.description[:_MAX_QUOTED].rstrip('. ')}{end}"


def present_parents(knowledge: Knowledge, entity: int) -> str:
    """Name an entity's parents in a sentence, if it has any."""
    parents = [knowledge.entities[parent].label for parent in knowledge.prover.parents(entity)]
    more = f" and {len(parents) - _MAX_PARENTS} more" if len(parents) > _MAX_PARENTS else ""
    return f"Now under: {'; '.join(parents[:_MAX_PARENTS])}{more}." if parents else ""


def find_evidence(knowledge: Knowledge, triples: np.ndarray) -> list[str]:
    """Give a line for each of ``(n, 3)`` triples: the best evidence that there is, and the present parents."""
    lines, edges = [], knowledge.logic.upward_edges(triples)
    found = zip(as_triples(triples), _best_sentences(knowledge, triples), _like_cases(knowledge, edges), strict=True)
    for (triple, sentence, like_case), lower in zip(found, edges[:, 0].tolist(), strict=True):
        head, _, tail = knowledge.records(triple)
        support = like_case if sentence is None else f"{sentence.text} ({origin(sentence, head, tail)})."
        support = support or next((f"{path}." for path in short_paths(knowledge, triple[0], triple[2])), "")
        support = support or f"No sentence names both. {definition(tail)}".strip()
        lines.append(f"{support} {present_parents(knowledge, lower)}".strip())
    return lines


def _best_sentences(knowledge: Knowledge, triples: np.ndarray) -> list[Evidence | None]:
    """Choose among the sentences that name both ends. "non-X" and "anti-X" are no support for X."""
    mentions = knowledge.advisor.text.mentions
    lower, _, upper = knowledge.logic.upward_edges(triples).T
    owners, rows, swapped = mentions.find(triples[:, 0], triples[:, 2])
    sentences: list[list[Evidence]] = [[] for _ in triples]
    is_kept = ~is_negated(mentions.subset(rows)) if len(rows) else np.zeros(0, dtype=bool)
    for owner, row, is_swapped in zip(owners[is_kept], rows[is_kept], swapped[is_kept], strict=True):
        sentences[owner].append(mentions.evidence(row, is_swapped))
    best = [
        _most_telling(own, knowledge.entities[one], knowledge.entities[other])
        for own, one, other in zip(sentences, lower, upper, strict=True)
    ]
    # Only the model can tell which of a corpus's sentences says most.
    tied = [position for position, own in enumerate(best) if len(own) > 1 and own[0].kind == Kind.CORPUS]
    for position, reasons in zip(tied, knowledge.advisor.explain(triples[tied]) if tied else (), strict=True):
        best[position] = [sentence for sentence in reasons.sentences if sentence in best[position]] or best[position]
    return [own[0] if own else None for own in best]


def _most_telling(sentences: Sequence[Evidence], lower: TextRecord, upper: TextRecord) -> list[Evidence]:
    """Keep the sentences of the best kind: a definition before a corpus, and both before a name and a synonym."""

    def rank(sentence: Evidence) -> tuple[bool, ...]:
        is_name = sentence.kind == Kind.NAME
        is_synonym = is_name and sentence.text not in (lower.label, upper.label)
        return is_synonym, sentence.source == upper.id, is_name, sentence.kind == Kind.CORPUS

    best = min(map(rank, sentences), default=None)
    return [sentence for sentence in sentences if rank(sentence) == best]


def _like_cases(knowledge: Knowledge, edges: np.ndarray) -> list[str]:
    """For ``(n, 3)`` edges, name the entity most like the anchor among those that have the same answer."""
    text, cases = knowledge.advisor.text, [""] * len(edges)
    owners, peers = knowledge.facts.answers(edges[:, 2], Directed.opposite(edges[:, 1]), limit=_MAX_PEERS)
    is_other = peers != edges[owners, 0]
    owners, peers = owners[is_other], peers[is_other]
    if not len(owners):
        return cases
    likeness = row_products(text.stems, edges[owners, 0], text.stems, peers)
    order = likeness.argsort(kind="stable")
    order = order[likeness[order] >= _MIN_LIKENESS]
    for owner, peer in dict(zip(owners[order].tolist(), peers[order].tolist(), strict=True)).items():
        stated = as_triples(Directed.triples(np.array([[peer, *edges[owner, 1:]]])))
        cases[owner] = f"A like case: {chain_in_words(knowledge, stated, peer)}."
    return cases
