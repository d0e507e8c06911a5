"""Which queries a look for missing links asks, and whose word it takes."""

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


@pytest.mark.parametrize("limit", [2, 4, 1000])
def test_what_a_hub_finds_is_judged_from_the_other_end_within_the_limit(limit, monkeypatch):
    names = ["normal", *(f"increased {name}" for name in NAMES[:LACKING])]
    text = Text(TextTable(TextRecord(str(n), name) for n, name in enumerate(names)))
    graph = Graph([(n, 0, HUB) for n in range(1, LACKING)], len(names), 1)
    fusion = Fusion([*map(source_resolver.make, COUNTED)], 1, Prior.load(), has_ranker=False)
    survey, asked = Survey(fusion, Logic(graph, Schema(), {}, {"above": 0}), text), []
    ask = survey.ask
    monkeypatch.setattr(survey, "ask", lambda evidence, keys: asked.extend(keys) or ask(evidence, keys))
    found = survey.look(fusion.evidence(graph, text), limit)
    assert len(set(asked)) == len(asked) <= limit
    assert HUB in unpack(np.array(asked))[0]
    assert HUB not in found.edges[:, 0]
    assert [LACKING, 0, HUB] in found.edges.tolist()
