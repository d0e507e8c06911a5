"""Which queries a look for missing links asks, and whose word it takes."""

import weakref

import numpy as np
import pytest

from pykeen_ate.arrays import unpack
from pykeen_ate.fusion import Text, source_resolver
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.prior import Prior
from pykeen_ate.fusion.sources import COUNTED
from pykeen_ate.fusion.survey import Survey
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
    fusion = Fusion([*map(source_resolver.make, COUNTED)], 1, Prior.load(), has_ranker=False)
    return Survey(fusion, Logic(graph, Schema(), {}, {"above": 0}), text)


@pytest.fixture
def evidence(survey):
    return survey.fusion.evidence(survey.graph, survey.text)


def test_no_batch_outlives_the_next(survey, evidence, monkeypatch):
    batches, alive, rank = weakref.WeakSet(), [], survey.fusion.rank

    def counting(evidence, queries):
        batches.add(queries)
        alive.append(len(batches))
        return rank(evidence, queries)

    monkeypatch.setattr("pykeen_ate.fusion.survey.QUERIES_PER_BATCH", 4)
    monkeypatch.setattr(survey.fusion, "rank", counting)
    survey.ask(evidence, survey.graph.queries)
    assert len(alive) == 10
    assert max(alive) <= 2


@pytest.mark.parametrize("limit", [2, 4, 1000])
def test_what_a_hub_finds_is_judged_from_the_other_end_within_the_limit(survey, evidence, limit, monkeypatch):
    ask, asked = survey.ask, []
    monkeypatch.setattr(survey, "ask", lambda evidence, keys: asked.extend(keys) or ask(evidence, keys))
    found = survey.look(evidence, limit)
    assert len(set(asked)) == len(asked) <= limit
    assert HUB in unpack(np.array(asked))[0]
    assert HUB not in found.edges[:, 0]
    assert [LACKING, 0, HUB] in found.edges.tolist()
