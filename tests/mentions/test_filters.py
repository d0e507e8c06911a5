import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import (
    Kind,
    Mentions,
    build_index,
    filter_resolver,
    gather_mentions,
    link_descriptions,
    load_filter,
    select,
)
from pykeen_ate.mentions.filters.cues import relation_words
from pykeen_ate.mentions.filters.examples import best_f1_threshold
from pykeen_ate.text.table import TextRecord, TextTable

needs_wordnet = pytest.mark.skipif(not Path("/usr/share/wordnet/data.noun").exists(), reason="needs wordnet-base")
NAMES = ["none", "learned", "embedding", *(pytest.param(name, marks=needs_wordnet) for name in ("lexical", "paper"))]
NO_DOWNLOAD = {"learned": {"encoder": "skipgram"}}
SIZE, TRAINING = 60, 45
RELATIONS = TextTable(
    [TextRecord("/people/person/parents"), TextRecord("P1", "employer"), TextRecord("P2", "rare quirk")]
)
ENTITIES = TextTable(
    TextRecord(f"e{i}", f"e{i}", f"begot e{(i + 1) % SIZE}, hires e{(i + 7) % SIZE} and met e{(i + 20) % SIZE}")
    for i in range(SIZE)
)
FACTS = np.array([[i, relation, (i + step) % SIZE] for i in range(SIZE) for relation, step in ((0, 1), (1, 7))])
TRIPLES = np.concatenate([FACTS[: 2 * TRAINING], [[0, 2, 20]]])


def word_vectors(words):
    axes = {"parents": 0, "begot": 0, "employer": 1, "hire": 1}
    return np.eye(3, dtype=np.float32)[[axes.get(word, 2) for word in words]], np.isin(words, [*axes, "met"])


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    wordings = [(1, "{} is the father of {}."), (7, "{} hires {}."), (13, "{} saw {}."), (17, "{} once saw {}.")]
    lines = [text.format(f"e{i}", f"e{(i + step) % SIZE}") for step, text in wordings for i in range(SIZE)]
    (folder / "corpus.txt").write_text("\n\n".join(lines + ["e50 saw e51."] * 5))
    return build_index(ENTITIES, folder / "corpus.txt", folder / "index", workers=1)


@pytest.fixture(scope="module")
def mentions(index):
    return Mentions.concatenate([link_descriptions(ENTITIES), *index.batches(ENTITIES)])


def fit(name, mentions, triples=TRIPLES, **kwargs):
    kwargs |= NO_DOWNLOAD.get(name, {})
    return filter_resolver.make(name, kwargs).fit(mentions, triples, RELATIONS, word_vectors=word_vectors)


@pytest.fixture(scope="module")
def learned(mentions):
    return fit("learned", mentions.subset(np.flatnonzero(mentions.first < TRAINING)))


@pytest.fixture(scope="module")
def lenient(mentions):
    return fit("learned", mentions, recall=1)


def all_margins(relation_filter, mentions):
    rows, swapped, relations = np.indices((len(mentions), 2, len(RELATIONS))).reshape(3, -1)
    return relation_filter.margin(mentions, rows, swapped, relations).reshape(len(mentions), 2, -1)


def kept_texts(relation_filter, mentions, head, relation, tail):
    _, rows, _ = select(mentions, relation_filter, np.array([head]), np.array([tail]), np.array([relation]), 9)
    return {mentions.texts[sentence] for sentence in mentions.sentence[rows]}


@pytest.mark.parametrize("name", NAMES)
def test_contract(name, mentions, tmp_path):
    relation_filter = fit(name, mentions)
    margins = all_margins(relation_filter, mentions)
    assert margins.dtype == np.float32
    np.testing.assert_array_equal(all_margins(fit(name, mentions), mentions), margins)
    np.testing.assert_allclose(
        relation_filter.best_margin(mentions, np.arange(len(mentions))), margins.max(axis=(1, 2)), atol=1e-5
    )
    # A network's matrix products round differently in another batch.
    rounding = {"rtol": 0, "atol": 1e-4 if name == "learned" else 0}
    for row in range(0, len(mentions), 50):
        other_words = mentions.subset(np.array([row])).without_unused_words()
        np.testing.assert_allclose(all_margins(relation_filter, other_words)[0], margins[row], **rounding)
        np.testing.assert_allclose(relation_filter.margin(mentions, [row], [True], [1]), margins[row, 1, 1], **rounding)
    assert relation_filter.margin(mentions, [], [], []).shape == (0,)
    relation_filter.save(tmp_path)
    for copy in (load_filter(tmp_path), pickle.loads(pickle.dumps(relation_filter))):
        np.testing.assert_array_equal(all_margins(copy, mentions), margins)


@pytest.mark.parametrize("name", NAMES)
def test_a_table_without_mentions_can_be_gathered(name):
    mentions, relation_filter = gather_mentions(
        ENTITIES.without("description"),
        RELATIONS,
        TRIPLES,
        relation_filter=name,
        relation_filter_kwargs=NO_DOWNLOAD.get(name),
        word_vectors=word_vectors,
    )
    assert len(select(mentions, relation_filter, *TRIPLES.T[[0, 2, 1]], 2)[0]) == 0


def test_the_learned_filter_knows_wording_and_direction_of_unseen_pairs(learned, mentions):
    assert kept_texts(learned, mentions, 52, 0, 53) == {ENTITIES[52].description, "e52 is the father of e53."}
    assert kept_texts(learned, mentions, 52, 1, 59) == {ENTITIES[52].description, "e52 hires e59."}
    for triple in [(53, 0, 52), (52, 1, 53), (52, 0, 12), (52, 0, 5)]:
        assert not kept_texts(learned, mentions, *triple)


def test_with_a_recall_a_relation_with_few_examples_keeps_everything(learned, lenient, mentions):
    assert (all_margins(lenient, mentions)[:, :, 2] >= 0).all()
    assert (all_margins(learned, mentions)[:, :, 2] < 0).all()


def test_the_learned_filter_keeps_everything_if_it_has_too_little_to_learn_from(mentions, tmp_path):
    fit("learned", mentions, TRIPLES[:3]).save(tmp_path)
    assert (all_margins(load_filter(tmp_path), mentions) == 0).all()


def test_a_higher_recall_keeps_more(mentions):
    noisy = np.concatenate([TRIPLES, [[i, 0, i + 13] for i in range(10)]])
    low, high = (all_margins(fit("learned", mentions, noisy, recall=recall), mentions) >= 0 for recall in (0.5, 1))
    assert (high >= low).all()
    assert high.sum() > low.sum()


@needs_wordnet
def test_the_papers_filter_is_the_union_of_its_two_tests(mentions):
    lexical, embedding, paper = (fit(name, mentions) for name in ("lexical", "embedding", "paper"))
    assert kept_texts(lexical, mentions, 50, 0, 51) == {"e50 is the father of e51."}
    assert kept_texts(embedding, mentions, 50, 0, 51) == {ENTITIES[50].description}
    either = (all_margins(lexical, mentions) >= 0) | (all_margins(embedding, mentions) >= 0)
    np.testing.assert_array_equal(all_margins(paper, mentions) >= 0, either)


def test_an_entitys_own_name_is_no_cue():
    entities = TextTable([TextRecord("a", "shop", "sells Hire Cars"), TextRecord("b", "Hire Cars")])
    mentions = link_descriptions(entities)
    assert (all_margins(fit("embedding", mentions, threshold=0.5), mentions) < 0).all()


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (TextRecord("/people/person/place_of_birth"), ["place", "birth"]),
        (TextRecord("http://www.wikidata.org/entity/P19", "place of birth"), ["place", "birth"]),
        (TextRecord("_has_part"), ["part"]),
    ],
)
def test_relation_words(record, words):
    assert relation_words(record) == words


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(1, 3)), min_size=1))
def test_no_threshold_has_a_better_f1(items):
    scores, labels, weight = map(np.array, zip(*items, strict=True))

    def f1(threshold):
        kept = scores >= threshold
        return 2 * weight[kept & labels].sum() / (weight[kept].sum() + weight[labels].sum())

    assert f1(best_f1_threshold(scores, labels, weight)) == max(map(f1, scores))


def test_gather_caps_after_filtering(index, monkeypatch):
    monkeypatch.setattr("pykeen_ate.mentions.gather._MIN_ROWS_TO_MERGE", 1)
    two_relations = TextTable(list(RELATIONS)[:2])
    mentions, _ = gather_mentions(
        ENTITIES,
        two_relations,
        FACTS[: 2 * TRAINING],
        index=index,
        relation_filter_kwargs=NO_DOWNLOAD["learned"],
        max_per_pair=1,
    )
    described = link_descriptions(ENTITIES)
    assert mentions.subset(np.arange(len(described))).texts == described.texts
    corpus = [text for text, kind in zip(mentions.texts, mentions.kinds, strict=True) if kind == Kind.CORPUS]
    assert "e50 is the father of e51." in corpus
    assert not [text for text in corpus if "saw" in text]


def test_select_gives_the_best_rows_first(lenient, mentions):
    heads, relations, tails = FACTS.T
    expected = []
    for position, (head, relation, tail) in enumerate(FACTS):
        _, rows, swapped = mentions.find([head], [tail])
        margins = lenient.margin(mentions, rows, swapped, np.full(len(rows), relation))
        ranked = sorted((-margin, row) for margin, row in zip(margins, rows, strict=True) if margin >= 0)
        expected += [(position, row) for _, row in ranked[:1]]
    assert list(zip(*select(mentions, lenient, heads, tails, relations, 1)[:2], strict=True)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relation_filter": "lerned"}, "Choose from embedding, learned, lexical, none, paper"),
        ({"relation_filter_kwargs": {"recal": 1}}, "recal"),
        ({"relation_filter_kwargs": {"recall": 90}}, "recall is a share"),
        ({"relation_filter": "embedding"}, "needs word vectors"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        gather_mentions(ENTITIES, RELATIONS, TRIPLES, **options)


def test_only_registered_filters_are_loaded(tmp_path):
    (tmp_path / "filter.json").write_text(json.dumps({"version": 1, "name": "os.Path", "settings": {}, "tables": []}))
    with pytest.raises(InputError, match="no relation filter"):
        load_filter(tmp_path)
