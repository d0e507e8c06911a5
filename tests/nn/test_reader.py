import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import Mentions, build_index
from pykeen_ate.mentions.negation import is_denied
from pykeen_ate.nn.extraction import RelationExtractor, TooFewMentionsError
from pykeen_ate.nn.reader import Reader
from pykeen_ate.nn.reader_inputs import ReaderInputs
from pykeen_ate.nn.support import MIN_LOGIT, FactScorer, Support
from pykeen_ate.text.sentence_encoder import SentenceEncoder
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.tokens import tokenize
from pykeen_ate.text.word_states import WordEncoder
from pykeen_ate.text.word_vectors import WordVectors

SIZE = 60
ENTITIES = TextTable(TextRecord(f"e{i}", f"e{i}") for i in range(SIZE))
#: How far the tail's id is from the head's, and the wording. The last two state nothing.
WORDINGS = {
    1: "{0} causes {1}.",
    2: "{1} is caused by {0}.",
    7: "{0} cures {1}.",
    13: "{0} met {1}.",
    17: "{0} saw {1}.",
}
RELATIONS = {1: 0, 2: 0, 7: 1}
FACTS = np.array([[i, relation, (i + step) % SIZE] for i in range(SIZE) for step, relation in RELATIONS.items()])
KNOWN, MISSING = FACTS[FACTS[:, 0] % 6 > 0], FACTS[FACTS[:, 0] % 6 == 0]
WORDS = ["causes", "caused", "is", "by", "cures", "met", "saw", "."]
VECTORS = WordVectors(WORDS, np.eye(len(WORDS)))


def link(folder, sentences, entities=ENTITIES):
    (folder / "corpus.txt").write_text("\n\n".join(sentences), encoding="utf-8")
    index = build_index(entities, folder / "corpus.txt", folder / "index", workers=1)
    return Mentions.concatenate(list(index.batches(entities)))


def likely(support):
    return {tuple(triple) for triple in support.triples[support.logits > 0].tolist()}


@pytest.fixture(scope="module")
def mentions(tmp_path_factory):
    lines = [text.format(f"e{i}", f"e{(i + step) % SIZE}") for i in range(SIZE) for step, text in WORDINGS.items()]
    return link(tmp_path_factory.mktemp("reader"), lines)


@pytest.fixture(scope="module")
def fitted(mentions):
    extractor = RelationExtractor(VECTORS, 2, folds=2)
    return extractor, extractor.fit(mentions, KNOWN, ENTITIES)


def test_it_finds_the_facts_that_its_own_documents_state_and_the_graph_lacks(fitted):
    assert likely(fitted[1]) - set(map(tuple, KNOWN.tolist())) == set(map(tuple, MISSING.tolist()))


def test_it_knows_relation_direction_and_denial_in_new_documents(fitted, tmp_path):
    lines = ["e1 causes e30.", "e2 is caused by e31.", "e3 cures e32.", "e4 saw e33.", "e5 never causes e34."]
    support = fitted[0].read(link(tmp_path, lines), ENTITIES)
    assert likely(support) == {(1, 0, 30), (31, 0, 2), (3, 1, 32)}
    assert 34 not in support.triples


def test_it_is_stored_and_pickled_whole(fitted, mentions, tmp_path):
    extractor = fitted[0]
    extractor.save(tmp_path)
    expected = extractor.logits(mentions, ENTITIES)
    for copy in (RelationExtractor.load(tmp_path), pickle.loads(pickle.dumps(extractor))):
        np.testing.assert_array_equal(copy.logits(mentions, ENTITIES), expected)


def test_relations_are_renumbered(fitted, mentions):
    old = fitted[0].logits(mentions, ENTITIES)
    new = fitted[0].with_relations(np.array([1, -1, 0])).logits(mentions, ENTITIES)
    np.testing.assert_allclose(new[:, :, [2, 0]], old, atol=1e-5)
    assert (new[:, :, 1] < MIN_LOGIT).all()


def test_too_few_mentioned_facts_are_refused(mentions):
    with pytest.raises(TooFewMentionsError, match="mention 4 of the graph's linked pairs"):
        RelationExtractor(VECTORS, 2).fit(mentions, KNOWN[:4], ENTITIES)
    with pytest.raises(InputError, match="not trained yet"):
        RelationExtractor(VECTORS, 2).read(mentions, ENTITIES)


def test_no_sentences_give_no_support(fitted):
    support = fitted[0].read(Mentions.concatenate([]), ENTITIES)
    assert support.triples.shape == (0, 3)
    assert FactScorer().probabilities(support, KNOWN).shape == (0,)


@pytest.mark.parametrize("context", ["convolution", "bilstm"])
@pytest.mark.parametrize("pooling", ["mean", "attention"])
def test_a_row_is_read_alike_in_any_batch_and_either_direction(context, pooling, tmp_path):
    mentions = link(tmp_path, ["e1 causes e2 and e3.", "e4 " + "is by " * 40 + "e5 saw e6.", "e7 met e8"])
    torch.manual_seed(0)
    reader = Reader(WordEncoder(VECTORS).dim, 3, context=context, pooling=pooling).eval()
    inputs, rows = ReaderInputs(WordEncoder(VECTORS), mentions, ENTITIES), np.arange(len(mentions))
    together = reader(inputs.batch(rows, np.zeros(len(rows), dtype=bool)))
    alone = torch.cat([reader(inputs.batch(np.array([row]), np.array([True]))) for row in rows])
    torch.testing.assert_close(alone.flip(1), together)


def test_a_transformer_gives_each_word_a_state_whatever_the_batch(tiny_transformer):
    encoder = WordEncoder(SentenceEncoder(tiny_transformer))
    texts = ["a red oak, of 3.5 m", "", "oak " * 700, "Zürich​ oak_tree"]
    states = encoder.encode(texts, "en")
    assert [own.shape for own in states] == [(len(tokenize(text)), encoder.dim) for text in texts]
    assert states[2].any(dim=1).all()
    torch.testing.assert_close(encoder.encode(texts[:1], "en")[0], states[0], atol=1e-2, rtol=0)
    assert pickle.loads(pickle.dumps(encoder)).dim == encoder.dim


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("e1 did not cause e2.", True),
        ("e1 doesn't cause e2.", True),
        ("e1 doesn’t cause e2.", True),
        ("e1 (5 mg, daily) did not, however, cause e2.", True),
        ("e2 was never caused by e1.", True),
        ("Neither e1 nor its salt causes e2.", True),
        ("No link between e1 and e2 was found.", True),
        ("There is no evidence that e1 causes e2.", True),
        ("We could not show that e1 causes e2.", True),
        ("e1 failed to cure e2.", True),
        ("e1 and e2 are not related.", True),
        ("Salt, but not e1, causes e2.", True),
        ("e1, but not salt, causes e2.", False),
        ("e1 causes e2, but not pain.", False),
        ("e1 causes e2 but not pain.", False),
        ("e1 causes e2 and does not hurt.", False),
        ("e1 causes e2 without pain.", False),
        ("e1 cures e2 with no pain.", False),
        ("e1 causes not only pain but e2.", False),
        ("e1 not only causes e2.", False),
        ("e1 releases NO in e2.", False),
        ("e1 wrote Symphony No. 5 in e2.", False),
        ("e1 (not salt) causes e2.", False),
        ("Although it is not known why, e1 causes e2.", False),
        ("It is not a salt that hurts, and e1 causes e2.", False),
    ],
)
def test_denial(sentence, expected, tmp_path):
    assert is_denied(link(tmp_path, [sentence]), np.array([0])).tolist() == [expected]


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2**16)), min_size=1, max_size=12), st.integers(0, 12))
def test_support_pools_alike_in_any_shards(mentions, drawn, cut):
    rows = np.array([row for row, _ in drawn])
    logits = np.stack([np.random.default_rng(seed).normal(-3, 3, (2, 2)) for _, seed in drawn])
    parts = [Support.of(mentions, logits[part], rows[part]) for part in (slice(cut), slice(cut, None))]
    merged, origin = Support.merge(parts)
    expected = {}
    for (position, swapped, relation), logit in np.ndenumerate(logits):
        ends = mentions.first[rows[position]], mentions.second[rows[position]]
        if logit > MIN_LOGIT:
            expected.setdefault((ends[swapped], relation, ends[1 - swapped]), []).append(logit)
    assert list(map(tuple, merged.triples)) == sorted(expected)
    np.testing.assert_allclose(merged.logits, [logsumexp(expected[key]) for key in sorted(expected)])
    np.testing.assert_array_equal(merged.best, [max(expected[key]) for key in sorted(expected)])
    np.testing.assert_array_equal(np.concatenate([part.best for part in parts])[origin], merged.best)


def test_the_scorer_prefers_entities_that_take_the_relation_but_not_popular_ones():
    rng, size = np.random.default_rng(0), 2000
    # Only the first 50 entities are ever a tail.
    triples = np.stack([100 + np.arange(size), np.zeros(size, dtype=int), rng.integers(100, size=size)], axis=1)
    is_true = (triples[:, 2] < 50) & (rng.random(size) < 0.5)
    popular = np.stack([5000 + np.arange(500), np.zeros(500, dtype=int), np.maximum(np.arange(500) - 450, 0)], axis=1)
    known = np.concatenate([triples[is_true], popular])

    def stated(facts, logits):
        return Support(np.array(facts), logits, np.ones(len(logits)), logits, logits * 0, logits * 0)

    support = stated(triples, is_true + rng.normal(size=size))
    scorer = FactScorer.fit(support, known)
    assert scorer.probabilities(support, known).mean() == pytest.approx(is_true.mean(), abs=0.01)
    asked = stated([[99, 0, 0], [99, 0, 1], [99, 0, 70], [99, 0, 2]], np.array([1.0, 1.0, 1.0, -1.0]))
    of_popular, of_plain, of_unfitting, of_weak = scorer.probabilities(asked, known)
    assert of_popular == of_plain > of_weak > of_unfitting
