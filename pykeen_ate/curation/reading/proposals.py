"""From documents to a list of proposals."""

import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import torch

from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.curation.answers.statements import Statements, propose_stated
from pykeen_ate.curation.common.proposals import Edge, Proposal
from pykeen_ate.curation.reading.learning import find_reader
from pykeen_ate.curation.reading.shards import ShardReader, read_shards
from pykeen_ate.graph.proofs import consistent_subset
from pykeen_ate.mentions.build import link_corpus
from pykeen_ate.mentions.readers import Corpus
from pykeen_ate.text.resolve import VectorSource

__all__ = ["read"]

#: Only so many of the best supported new facts are held, or ten times as many as are asked for.
_MAX_FACTS = 50_000


def read(
    knowledge: Knowledge,
    corpus: Corpus,
    k: int,
    relations: list[int],
    problems: list[str],
    *,
    encoder: VectorSource | None,
    scheduler: str | None,
    device: torch.device,
) -> list[Proposal]:
    """List the likeliest facts that documents state and the graph lacks. They can be accepted together.

    :param relations: those to list, or all if it is empty
    :param problems: receives a line for each file that cannot be read
    """
    entities, language = knowledge.entities, knowledge.advisor.text.mentions.language
    keep = functools.partial(_best_new, knowledge, relations, max(_MAX_FACTS, 10 * k))
    with tempfile.TemporaryDirectory() as folder:
        shards = link_corpus(entities, corpus, Path(folder), problems, language=language, scheduler=scheduler)
        lesson = find_reader(knowledge, shards, encoder=encoder, device=device)
        reader = ShardReader(lesson.extractor, entities, language)
        found = read_shards(reader, lesson.unread, keep(lesson.found), keep=keep, scheduler=scheduler)
    table = found.tabulate(lesson.scorer, knowledge)
    triples = as_triples(table[list(Edge._fields)].to_numpy())
    rows = itertools.islice(consistent_subset(knowledge.logic, triples), k)
    probabilities = table["probability"].tolist()
    return [propose_stated(knowledge, triples[n], probabilities[n], found.sentence(table.index[n])) for n in rows]


def _best_new(knowledge: Knowledge, relations: list[int], limit: int, found: Statements) -> Statements:
    triples = found.support.triples
    is_wanted = knowledge.may_propose(triples)
    if relations:
        is_wanted &= np.isin(triples[:, 1], relations)
    wanted = np.flatnonzero(is_wanted)
    best = wanted[np.argsort(-found.support.logits[wanted], kind="stable")[:limit]]
    return found.select(np.sort(best))
