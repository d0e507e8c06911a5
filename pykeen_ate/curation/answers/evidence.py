"""The line of evidence beside a proposal: a sentence that supports it, a like case, a short path, or none."""

from collections.abc import Sequence

import numpy as np

from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.curation.answers.rulings import chain_in_words, judge
from pykeen_ate.fusion.spaces import row_products
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.proofs import Triple
from pykeen_ate.mentions import Evidence, Kind
from pykeen_ate.text.table import TextRecord

__all__ = ["definition", "find_evidence", "find_objections", "origin", "present_parents", "short_paths", "why"]

MAX_PATHS, _MAX_PARENTS, _MAX_QUOTED = 3, 4, 200
#: How many entities with the same edge are compared with the proposed one, and the least similarity worth naming.
_MAX_PEERS, _MIN_LIKENESS = 200, 0.2
#: A sentence supports an edge if at least this share of those like it go with its relation: in the hierarchy, where
#: definitions name many terms that are no parents, and elsewhere.
_MIN_CUE_RATES = 0.25, 0.05
#: A path is a reason if paths raise the edge's logit by at least this much.
_MIN_LIFT = 0.5
_OF_LIKE_CASES = ("meaning", "words", "spelling", "neighbours")
_ONLY_LIKENESS = "There is no reason but likeness: only the terms' text or links are similar."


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
    """Give a line for each of ``(n, 3)`` triples: the best reason for it, and the present parents.

    That is a sentence that supports it, or else a like case or a path, whichever weighed more.
    """
    if not len(triples):
        return []
    lines, edges = [], knowledge.logic.upward_edges(triples)
    sentences, like_cases = _best_sentences(knowledge, triples), _like_cases(knowledge, edges)
    paths = _weighty_paths(knowledge, triples, sentences, like_cases)
    for row, triple in enumerate(as_triples(triples)):
        head, _, tail = knowledge.records(triple)
        if (sentence := sentences[row]) is None:
            support = paths.get(row) or like_cases[row] or f"{_ONLY_LIKENESS} {definition(tail)}"
        elif sentence.kind == Kind.NAME and sentence.text in (head.label, tail.label):
            contained = tail if sentence.text == head.label else head
            support = f"The name {sentence.text} contains a name of {contained.label}."
        else:
            support = f"{sentence.text} ({origin(sentence, head, tail)})."
        lines.append(f"{support.strip()} {present_parents(knowledge, int(edges[row, 0]))}".strip())
    return lines


def find_objections(knowledge: Knowledge, triples: np.ndarray) -> list[str]:
    """Quote for each of ``(n, 3)`` triples a definition that denies it, if there is one."""
    context, edges = knowledge.advisor.context, knowledge.logic.upward_edges(triples)
    owners, rows, swapped = context.text.mentions.find(edges[:, 0], edges[:, 2])
    denies = context.definitions.denies(rows) & ~swapped & ~context.is_denial[edges[owners, 1]]
    found = {owner: knowledge.entities[edges[owner, 0]] for owner in owners[denies].tolist()}
    return [f"Its text denies it. {definition(found[row])}" if row in found else "" for row in range(len(triples))]


def _weighty_paths(
    knowledge: Knowledge, triples: np.ndarray, sentences: Sequence[Evidence | None], like_cases: Sequence[str]
) -> dict[int, str]:
    """Give a path for those rows without a sentence in which paths counted, and for more than a like case did."""
    has_edges = knowledge.facts.degrees[triples[:, ::2]].all(axis=1)
    rows = [row for row, sentence in enumerate(sentences) if sentence is None and has_edges[row]]
    paths = {row: own[0] for row in rows if (own := short_paths(knowledge, *triples[row, ::2].tolist()))}
    for row, reasons in zip([*paths], knowledge.advisor.explain(triples[[*paths]]) if paths else (), strict=True):
        lifts = reasons.contributions
        rivals = [lifts.get(name, np.inf) for name in _OF_LIKE_CASES] if like_cases[row] else []
        if lifts.get("paths", _MIN_LIFT) < max([_MIN_LIFT, *rivals]):
            del paths[row]
    return {row: f"A path: {path}." for row, path in paths.items()}


def _best_sentences(knowledge: Knowledge, triples: np.ndarray) -> list[Evidence | None]:
    """Choose among the sentences that name both ends in a way that goes with the relation, and deny neither."""
    context, edges = knowledge.advisor.context, knowledge.logic.upward_edges(triples)
    mentions, definitions, (lower, relations, upper) = context.text.mentions, context.definitions, edges.T
    owners, rows, swapped = mentions.find(triples[:, 0], triples[:, 2])
    is_upward, named = np.isin(relations, knowledge.logic.upward), np.unique(owners)
    has_cue = np.zeros(len(triples), dtype=bool)
    has_cue[named] = knowledge.advisor.has_cue(edges[named], np.where(is_upward[named], *_MIN_CUE_RATES))
    names_kind = (definitions.opens(rows) | definitions.ends_name(rows)) & (mentions.first[rows] == lower[owners])
    # Outside the hierarchy, what a definition names after its opening is part of what it says of the term.
    is_defining = (mentions.kinds[mentions.sentence[rows]] == Kind.DESCRIPTION) & (
        mentions.first[rows] == lower[owners]
    )
    is_defining &= ~is_upward[owners] & ~names_kind
    is_kept = (has_cue[owners] | is_defining) & (~definitions.is_negated(rows) | context.is_denial[relations[owners]])
    # Where some sentence says that the term is a kind of the other, no other is needed.
    names_kind &= is_upward[owners]
    is_kept = np.where(np.isin(owners, owners[names_kind]), names_kind, is_kept)
    sentences: list[list[Evidence]] = [[] for _ in triples]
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
    """For ``(n, 3)`` edges, name the entity most like the anchor among those that have the same answer.

    One that has a word of the answer's name which the anchor's text lacks is no like case: that "low speed" is a "low
    quality" says nothing for "high speed".
    """
    text, cases = knowledge.advisor.text, [""] * len(edges)
    owners, peers = knowledge.facts.answers(edges[:, 2], Directed.opposite(edges[:, 1]), limit=_MAX_PEERS)
    if not len(owners):
        return cases
    shared = text.terms.in_names[peers].multiply(text.terms.shares[edges[owners, 2]].sign())
    is_alike = shared.sum(axis=1) == shared.multiply(text.terms.in_text[edges[owners, 0]]).sum(axis=1)
    is_alike &= peers != edges[owners, 0]
    owners, peers = owners[is_alike], peers[is_alike]
    likeness = row_products(text.stems, edges[owners, 0], text.stems, peers)
    order = likeness.argsort(kind="stable")
    order = order[likeness[order] >= _MIN_LIKENESS]
    for owner, peer in dict(zip(owners[order].tolist(), peers[order].tolist(), strict=True)).items():
        stated = as_triples(Directed.triples(np.array([[peer, *edges[owner, 1:]]])))
        cases[owner] = f"A like case: {chain_in_words(knowledge, stated, peer)}."
    return cases
