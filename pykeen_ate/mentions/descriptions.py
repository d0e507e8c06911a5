"""Mentions in the entity table itself: a text about an entity pairs it with each other entity that it names."""

import numpy as np

from pykeen_ate.arrays import lies_inside, look_up, pack
from pykeen_ate.mentions.linker import Caps, Linker, Matches, name_costs, table_language
from pykeen_ate.mentions.store import Kind, Mentions
from pykeen_ate.text.table import TextTable

__all__ = ["link_descriptions", "link_new_entities"]


def link_descriptions(entities: TextTable, *, language: str | None = None, **caps: float) -> Mentions:
    """Pair each entity with those that its names, aliases and descriptions name.

    A text gives one row for each entity that it names, at the first and longest place where it does.

    :param entities: The entities; an entity's id is its position.
    :param language: The one to stem in, such as ``"de"``. By default that of the table's text.
    :param caps: The fields of :class:`Caps`.
    """
    language = language or table_language(entities)
    return _link(Linker(entities, Caps(**caps), language=language), first_wanted=0)  # type: ignore[arg-type]


def link_new_entities(
    old: TextTable, new: TextTable, *, language: str | None = None, known: Linker | None = None, **caps: float
) -> Mentions:
    """Give the rows that involve a new entity, whose ids follow the old ones'.

    Each pair is linked as if its own new entities were the only ones added, so it does not matter which entities are
    added together.

    :param old: The entities that :func:`link_descriptions` was given.
    :param new: The entities to add.
    :param language: That of the old entities' mentions. By default that of their text.
    :param known: The old entities' linker in that language, which saves time if entities are added often.
    :param caps: The fields of :class:`Caps`, as they were for the old entities.
    """
    known = known or Linker(old, language=language or table_language(old))
    linker = Linker(old + new, Caps(**caps), language=known.language, known=known)  # type: ignore[arg-type]
    return _link(linker, first_wanted=len(old))


def _link(linker: Linker, *, first_wanted: int) -> Mentions:
    """Give the rows in which some entity's id is ``first_wanted`` or higher."""
    texts, everything = linker.entity_texts, linker.entity_matches
    starts = texts.stemmed.starts
    # "In" is no mention within a text, but two entities with that very name do have something in common.
    is_whole_name = (texts.kind[everything.text] == Kind.NAME) & (
        everything.end - everything.start == np.diff(starts)[everything.text]
    )
    usable = everything[
        (linker.has_content[everything.name] | is_whole_name)
        & linker.within_caps(linker.senses, linker.frequency)[everything.name]
    ]
    limits = linker.cost_limits(usable, starts)

    positions, bearers = linker.bearers(usable.name)
    first, second = texts.entity[usable.text[positions]], linker.bearer_entity[bearers]
    wanted = (first != second) & (np.maximum(first, second) >= first_wanted)
    matches, bearers, first, second = usable[positions[wanted]], bearers[wanted], first[wanted], second[wanted]

    senses, frequency = linker.senses[matches.name], linker.frequency[matches.name]
    known = everything[linker.senses[everything.name] > 0]
    nested = lies_inside(matches.start, matches.end, known.start, known.end)
    if linker.num_known < len(linker.entities):
        for entities in (first, second):
            bears, occurrences, covers = _own_contribution(linker, entities, matches)
            senses, frequency, nested = senses + bears, frequency + occurrences, nested | covers

    costs = name_costs(senses, frequency, matches.start - starts[matches.text])
    kept = np.flatnonzero(linker.within_caps(senses, frequency) & (costs < limits[matches.text]))
    kept = kept[np.unique(pack(matches.text[kept], second[kept]), return_index=True)[1]]
    matches, unnamed = matches[kept], np.zeros(len(kept), dtype=np.int32)
    ids = [record.id for record in linker.entities]
    return Mentions(
        texts=texts.texts,
        sources=[ids[entity] for entity in texts.entity.tolist()],
        offsets=np.zeros(len(texts.texts), dtype=np.int64),
        kinds=texts.kind,
        words=texts.stemmed.words,
        tokens=texts.stemmed.tokens,
        starts=starts,
        language=linker.language,
        first=first[kept],
        second=second[kept],
        sentence=matches.text,
        first_start=unnamed,
        first_end=unnamed,
        second_start=matches.start - starts[matches.text],
        second_end=matches.end - starts[matches.text],
        senses=senses[kept],
        frequency=frequency[kept],
        name_rank=linker.bearer_rank[bearers[kept]],
        nested=nested[kept],
    ).subset(np.arange(len(kept)))


def _own_contribution(
    linker: Linker, entities: np.ndarray, matches: Matches
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Say what each match's entity, if it is new, adds to the known statistics.

    :return: Whether it bears the name; how many of its texts have the name; whether a longer name of its covers it.
    """
    everything, about = linker.entity_matches, linker.entity_texts.entity
    keys = pack(matches.name, entities)
    bears = look_up(keys, linker.bearer_keys, linker.bearer_entity >= linker.num_known, default=False)

    in_new_texts = everything[about[everything.text] >= linker.num_known]
    once = in_new_texts[np.unique(pack(in_new_texts.name, in_new_texts.text), return_index=True)[1]]
    occurrences = look_up(keys, *np.unique(pack(once.name, about[once.text]), return_counts=True), default=0)

    longer = everything[everything.end - everything.start > 1]
    positions, bearers = linker.bearers(longer.name)
    longer, bearer = longer[positions], linker.bearer_entity[bearers]
    covers = lies_inside(
        pack(entities, matches.start), pack(entities, matches.end), pack(bearer, longer.start), pack(bearer, longer.end)
    )
    return bears, occurrences, covers
