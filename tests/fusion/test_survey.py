"""Which queries a look for missing links asks, and whose word it takes."""

import weakref

import numpy as np
import pytest

from pykeen_ate.arrays import unpack
from pykeen_ate.fusion import Text, source_resolver
from pykeen_ate.fusion.advice.findings import Context
from pykeen_ate.fusion.advice.survey import Survey
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pretrained import Pretrained
from pykeen_ate.fusion.sources import COUNTED
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord, TextTable
from tests.toy import NAMES

HUB, LACKING = 0, 40


@pytest.fixture
def survey():
    names = ["normal", *(f"increased {name}" for name in NAMES[:LACKING])]
    text = Text(TextTable(TextRecord(str(n), name) for n, name in enumerate(names)))
    graph = Graph([(n, 0, HUB) for n in range(1, LACKING)], len(names), 1)
    fusion = Fusion([*map(source_resolver.make, COUNTED)], Pretrained.load(), 1)
    return Survey(fusion, Context(Logic(graph, Schema(), {}, {"above": 0}), text))


@pytest.fixture
def extractor(survey):
    return survey.fusion.extractor(survey.graph, survey.text)


def test_no_batch_outlives_the_next(survey, extractor, monkeypatch):
    batches, alive, rank = weakref.WeakSet(), [], survey.fusion.rank

    def counting(extractor, queries, *options):
        batches.add(queries)
        alive.append(len(batches))
        return rank(extractor, queries, *options)

    monkeypatch.setattr("pykeen_ate.fusion.advice.survey.QUERIES_PER_BATCH", 4)
    monkeypatch.setattr(survey.fusion, "rank", counting)
    survey.ask(extractor, survey.graph.queries)
    assert len(alive) == 10
    assert max(alive) <= 2


@pytest.mark.parametrize("limit", [2, 4, 1000])
def test_a_link_to_a_hub_is_looked_for_from_its_other_end_within_the_limit(survey, extractor, limit):
    keys = survey.open_queries(limit)
    assert len(set(keys)) == len(keys) <= limit
    assert not unpack(keys)[1].any()
    assert [LACKING, 0, HUB] in survey.ask(extractor, np.sort(keys)).edges.tolist()


def test_a_parent_edge_is_masked_together_with_its_twin():
    text = Text(TextTable(TextRecord(str(n), name) for n, name in enumerate(NAMES[:LACKING])))
    parents = np.array([(n, 0, n // 3) for n in range(1, LACKING)])
    graph = Graph(np.concatenate([parents, parents[:, ::-1] + [0, 1, 0]]), LACKING, 2)
    logic = Logic(graph, Schema(broader=("is_a",)), {}, {"is_a": 0, "has kind": 1})
    survey = Survey(None, Context(logic, text))
    assert len(survey.parent_edges) == len(parents)
    of_parents, of_twins = (survey.folds(survey.as_asked(graph.triples[graph.triples[:, 1] == x])) for x in (0, 1))
    assert len(set(of_parents)) > 1
    assert of_parents.tolist() == of_twins.tolist()
