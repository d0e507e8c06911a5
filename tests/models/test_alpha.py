"""The α of each relation and kind of text, and the filter that validation chooses with it."""

import numpy as np
import pytest
import torch
from pykeen.models import ERModel

import pykeen_ate
from pykeen_ate.evaluation import rank_triples
from pykeen_ate.mentions import Kind
from pykeen_ate.mentions.triple_mentions import GROUPS
from pykeen_ate.models.ate.alpha import ALPHAS, Validation, _Ranks, search
from pykeen_ate.nn.cache import RowMemo
from tests.models.test_ate import SMALL, make
from tests.toy import all_triples, assert_scoring_methods_agree, toy_dataset

STRICT = {"relation_filter": "learned", "relation_filter_kwargs": {"recall": 0.5}}


def use_random_table(model, seed):
    choice = torch.randint(len(ALPHAS), model.interaction.alphas.shape, generator=torch.Generator().manual_seed(seed))
    model.interaction.alphas.copy_(torch.tensor(ALPHAS)[choice])
    return choice


@pytest.mark.parametrize(("base", "inverse"), [("TransE", False), ("TransR", True), ("ComplEx", True)])
@torch.no_grad()
def test_the_search_sees_the_ranks_that_are_reported(base, inverse):
    model = make(base=base, inverse=inverse, alpha=None, **STRICT)
    validation, splits = _Ranks(model, torch.zeros_like(model.interaction.alphas)), model.splits
    seen = set()
    for seed in range(3):
        ranks = validation.ranks(use_random_table(model, seed)).sort().values.tolist()
        assert ranks == sorted(rank_triples(model, splits.validation, [splits.training])["pessimistic"])
        seen.add(tuple(ranks))
    assert len(seen) > 1
    assert_scoring_methods_agree(model, ranks_relations=False)
    triples = all_triples(model)
    assert model.score_r(triples[:, ::2]).equal(model.base.score_r(triples[:, ::2]))
    torch.testing.assert_close(model.score_hrt(triples), ERModel.score_hrt(model, triples), rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_a_triple_is_mixed_with_the_alpha_of_its_relation_and_its_sentence():
    model = make(**STRICT)
    triples = all_triples(model)
    offers, plain = model.mentions.offers(triples.numpy(), 1), model.base.score_hrt(triples)
    rejected = GROUPS.index("description, rejected")
    wanted = offers.positions[(offers.groups == rejected) & (triples[offers.positions, 1].numpy() == 1)]
    assert len(wanted)
    assert not np.isin(wanted, model.mentions.select(triples.numpy(), 1)[0]).any()
    model.interaction.alphas.fill_(1)[1, rejected] = 0.6
    scores = model.score_hrt(triples)
    assert (scores != plain).nonzero()[:, 0].tolist() == wanted.tolist()
    unfiltered = make()
    unfiltered.load_state_dict(model.state_dict() | {"interaction.alphas": unfiltered.interaction.alphas})
    only = np.setdiff1d(wanted, np.flatnonzero(np.bincount(unfiltered.mentions.offers(triples.numpy(), 2)[0]) > 1))
    assert len(only)
    torch.testing.assert_close(scores[only], unfiltered.score_hrt(triples[only]))


class Planted(Validation):
    """Each row is a relation, a group, a number of examples, and the α that they need to be right."""

    def __init__(self, *rows):
        examples = [(row, group, ALPHAS.index(alpha)) for row, group, count, alpha in rows for _ in range(count)]
        (self.relations, self.groups, self.wanted), self.num_relations = torch.tensor(examples).T, 4

    def outcomes(self, choice):
        return (choice[self.relations, self.groups] == self.wanted).double()


def test_a_relation_keeps_its_groups_alpha_unless_it_has_evidence_of_its_own():
    text, corpus, rejected = Kind.DESCRIPTION, Kind.CORPUS, GROUPS.index("description, rejected")
    rows = (0, text, 50, 0.5), (1, text, 20, 0.8), (2, text, 2, 0.9), (0, corpus, 9, 1.0), (0, rejected, 9, 0.7)
    single, choice = search(Planted(*rows), len(GROUPS))
    table = torch.tensor(ALPHAS, dtype=torch.double)[choice]
    assert single == 0.5
    assert table[:, text].tolist() == [0.5, 0.8, 0.5, 0.5]
    assert table[:, corpus].tolist() == [1.0] * 4
    assert table[:, rejected].tolist() == [0.7] * 4
    assert not search(Planted(*rows), len(Kind))[1][:, rejected].any()  # a filter that the user named stays shut


def test_text_that_gains_no_more_than_chance_is_not_read():
    assert not search(Planted((0, 1, 11, 0.5), (0, 1, 9, 1.0)), len(GROUPS))[1].any()


@pytest.mark.parametrize("options", [{"alpha": 0.6}, {"pretraining": "paper"}])
def test_a_given_alpha_and_the_papers_hold_for_all_that_passes_the_filter(options):
    model = pykeen_ate.AATE(triples_factory=toy_dataset(24, inverse=True).training, random_seed=0, **SMALL, **options)
    model.post_parameter_update()  # as after a step, so that α is chosen
    table = model.alphas()
    assert table.index[:2].tolist() == [(model.context.relations[0].id, side) for side in ("tail", "head")]
    assert table.to_numpy().tolist() == [[model.alpha] * 3 + [1.0] * 3] * 4


@pytest.mark.parametrize("max_bytes", [1, 40, 10_000])
def test_the_memo_gives_what_would_be_computed(max_bytes):
    memo, computed = RowMemo(10, max_bytes), []
    for keys in np.random.default_rng(0).integers(10, size=(6, 7)):

        def compute(positions, keys=keys):
            computed.extend(keys[positions])
            return [torch.tensor(keys[positions] * 3.0)]

        assert memo.get(keys, compute)[0].tolist() == (keys * 3.0).tolist()
    assert (len(computed) == len(set(computed))) == (max_bytes == 10_000)
