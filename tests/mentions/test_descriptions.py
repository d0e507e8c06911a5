import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import Kind, link_descriptions, link_new_entities
from pykeen_ate.mentions.linker import Linker
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.tokens import stem, tokenize

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
WORDS = st.sampled_from(["oak", "oaks", "red", "tree", "Run", "running", "of"])
NAMES = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)
RECORDS = st.tuples(NAMES, st.lists(WORDS, max_size=7).map(" ".join), st.lists(NAMES, max_size=2).map(tuple))


def table(records):
    return TextTable(TextRecord(f"e{number}", *record) for number, record in enumerate(records))


def listed(mentions):
    columns = ("second_start", "second_end", "senses", "frequency", "name_rank", "nested")
    return sorted(
        (
            *(int(mentions.first[row]), int(mentions.second[row])),
            *(mentions.texts[mentions.sentence[row]], int(mentions.kinds[mentions.sentence[row]])),
            *(int(getattr(mentions, column)[row]) for column in columns),
        )
        for row in range(len(mentions))
    )


def link_slowly(entities):
    def stems(text):
        return tuple(stem(tokenize(text)))

    def places(name, text):
        words = stems(text)
        return [(start, start + len(name)) for start in range(len(words)) if words[start : start + len(name)] == name]

    names = [[stems(name) for name in record.names] for record in entities]
    texts = [(entity, name, Kind.NAME) for entity, record in enumerate(entities) for name in record.names]
    texts += [(entity, record.description, Kind.DESCRIPTION) for entity, record in enumerate(entities)]
    rows = []
    for first, text, kind in texts:
        spans = [span for own in names for name in own for span in places(name, text)]
        for second, own in enumerate(names):
            found = [
                (start, -end, name)
                for name in own
                for start, end in places(name, text)
                if set(name) != {"of"} or (kind == Kind.NAME and name == stems(text))
            ]
            if found and first != second:
                start, end, name = min(found)[0], -min(found)[1], min(found)[2]
                senses = sum(name in other for other in names)
                frequency = sum(bool(places(name, other)) for _, other, _ in texts)
                nested = any(left <= start and end <= right and right - left > end - start for left, right in spans)
                rows.append((first, second, text, kind, start, end, senses, frequency, own.index(name), nested))
    return sorted(rows)


@QUICK
@given(st.lists(RECORDS, max_size=6))
def test_linking_equals_the_slow_way(records):
    assert listed(link_descriptions(table(records))) == link_slowly(table(records))


@QUICK
@given(st.lists(RECORDS, max_size=5), RECORDS)
def test_one_new_entity_is_linked_as_if_it_had_been_there(old, new):
    whole = table([*old, new])
    expected = [row for row in link_slowly(whole) if len(old) in row[:2]]
    assert listed(link_new_entities(table(old), TextTable([whole[len(old)]]))) == expected


@QUICK
@given(st.lists(RECORDS, max_size=5), st.lists(RECORDS, min_size=2, max_size=4), st.integers(1, 4))
def test_new_entities_do_not_affect_each_other(old, new, cap):
    caps = {"max_senses": cap, "max_entities": cap + 1}
    added = list(table(old + new))[len(old) :]
    together = listed(link_new_entities(table(old), TextTable(added), **caps))
    known = Linker(table(old), language="en")
    assert listed(link_new_entities(table(old), TextTable(added), known=known, **caps)) == together
    alone = listed(link_new_entities(table(old), TextTable(added[:1]), **caps))
    assert [row for row in together if max(row[:2]) <= len(old)] == alone


def test_a_description_pairs_only_its_own_entity():
    entities = table([("acorn", "The fruit of red oaks; soaked."), ("red oak",), ("oak",), ("fruit",)])
    mentions = link_descriptions(entities)
    assert set(zip(mentions.first, mentions.second, strict=True)) == {(0, 1), (0, 2), (0, 3), (1, 2)}


def test_function_words_are_no_mentions_but_initials_are():
    entities = table([("Ohio", "A state in the U.S."), ("inch", "", ("in",)), ("A",), ("America", "", ("U.S.",))])
    assert link_descriptions(entities).partners(np.array([0]))[1].tolist() == [3]


def test_caps_drop_ambiguous_names_first():
    entities = table([("text", "bank, elm and ash"), ("bank",), ("bank",), ("elm",), ("ash",)])

    def partners(**caps):
        return link_descriptions(entities, **caps).partners(np.array([0]))[1].tolist()

    assert partners() == [1, 2, 3, 4]
    assert partners(max_senses=1) == partners(max_entities=3) == [3, 4]
    assert partners(max_entities=1) == [3]


def test_the_frequency_cap_scales_with_the_table():
    entities = table([("kind",), *((f"name{number}", "some kind") for number in range(1_100))])
    assert len(link_descriptions(entities)) == 0
    assert len(link_descriptions(entities, max_frequency=0.6)) == 1_100


def test_a_name_is_counted_by_its_stems_and_once_in_each_text():
    mentions = link_descriptions(table([("run", "running and running"), ("Running",)]))
    assert set(zip(mentions.senses, mentions.frequency, strict=True)) == {(2, 3)}


@pytest.mark.parametrize("caps", [{"max_frequency": 100}, {"max_senses": 0}])
def test_impossible_caps_are_refused(caps):
    with pytest.raises(InputError, match=next(iter(caps))):
        link_descriptions(TextTable(), **caps)
