"""The work on one shard: documents in, sentences with their links out."""

import bisect
import collections
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pykeen_ate.arrays import first_of_groups, lies_inside, pack, rank_in_groups, to_starts
from pykeen_ate.mentions.casing import CaseRule, cased_tokens
from pykeen_ate.mentions.documents import Document
from pykeen_ate.mentions.formats.dumps import normalize_title
from pykeen_ate.mentions.formats.wikitext import strip_markup
from pykeen_ate.mentions.linker import Caps, Linker
from pykeen_ate.mentions.sentences import Sentence, split_sentences
from pykeen_ate.mentions.shards import LINK, Shard
from pykeen_ate.mentions.stems import StemmedTexts
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.tokens import token_offsets

__all__ = ["CorpusLinker"]

# Pairs are joined from places, so an entity that a long list repeats must not have many.
_MAX_PLACES = 3


class CorpusLinker:
    """Links a corpus to entities. It is sent to each worker, which builds the matcher at its first shard.

    :param entities: The entities; links refer to their positions.
    :param titles: The entities of each page title.
    :param caps: Which names and how many entities are linked.
    :param language: That of the names, in which the corpus is cut and stemmed too.
    :param match_case: Whether :class:`CaseRule` applies.
    """

    def __init__(
        self, entities: TextTable, titles: dict[str, list[int]], caps: Caps, *, language: str, match_case: bool
    ) -> None:
        self.language = language
        self.entities, self.titles, self.caps, self.match_case = entities, titles, caps, match_case

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the matcher, which another thread may be building, when one worker passes this to the next."""
        return {name: getattr(self, name) for name in ("entities", "titles", "caps", "language", "match_case")}

    @cached_property
    def _linker(self) -> Linker:
        return Linker(self.entities, self.caps, language=self.language)

    @cached_property
    def _case_rule(self) -> CaseRule:
        return CaseRule(self._linker)

    @cached_property
    def _has_title(self) -> np.ndarray:
        return np.array([bool(record.wikipedia_title) for record in self.entities], dtype=bool)

    def link(self, documents: Sequence[Document]) -> Shard:
        """Give the sentences that have two entities or more. The result depends on nothing but the documents."""
        documents = [strip_markup(document) if document.page_location else document for document in documents]
        split = [list(split_sentences(document, self.language)) for document in documents]
        sentences = list(itertools.chain.from_iterable(split))
        owners = np.repeat(np.arange(len(documents)), list(map(len, split)))
        tokens = [cased_tokens(sentence.text, self.language) for sentence in sentences]
        stemmed = StemmedTexts.from_tokens(tokens, self.language)
        subjects = np.array([self._subject(document) for document in documents], dtype=np.int64)[owners]
        is_page = np.array([bool(document.page_location) for document in documents], dtype=bool)[owners]
        is_linked = np.array([document.spans is not None for document in documents], dtype=bool)[owners]

        given = np.array(list(self._given_links(sentences, is_page)), dtype=LINK)
        named = self._named_links(sentences, tokens, stemmed)
        # In an article, only links name the entities that have a page, the article's own entity apart.
        lacks_link = ~self._has_title[named["entity"]] | (named["entity"] == subjects[named["sentence"]])
        named = named[~is_linked[named["sentence"]] | (is_page[named["sentence"]] & lacks_link)]
        named = named[~_is_covered(named, given)]
        links = _add_subjects(np.concatenate([given, named]), subjects)
        links, crowded = _cap_entities(links, self.caps.max_entities)

        user_spans = [span for document in documents if not document.page_location for span in document.spans or ()]
        ids = [span.target for span in user_spans] + [document.about for document in documents if document.about]
        counts = collections.Counter(
            documents=len(documents),
            sentences=len(sentences),
            words=sum(len(document.text.split()) for document in documents),
            crowded_sentences=crowded,
            given_ids=len(ids),
            unknown_ids=sum(id_ not in self.entities.positions for id_ in ids),
        )
        return Shard(
            texts=[sentence.text for sentence in sentences],
            sources=[documents[owner].source for owner in owners],
            offsets=np.array(
                [documents[owner].offset + sentence.start for owner, sentence in zip(owners, sentences, strict=True)],
                dtype=np.int64,
            ),
            places=[documents[owner].place(sentence.start) for owner, sentence in zip(owners, sentences, strict=True)],
            stemmed=stemmed,
            links=links,
            counts=dict(counts),
        ).without_lone_links()

    def _subject(self, document: Document) -> int:
        """Give the entity that a document is about, or -1."""
        if document.about:
            return self.entities.positions.get(document.about, -1)
        entity = self.titles.get(normalize_title(document.title), [-1])[0]
        return entity if entity >= 0 and (document.page_location or self._has_title[entity]) else -1

    def _given_links(self, sentences: list[Sentence], is_page: np.ndarray) -> Iterator[tuple[int, ...]]:
        positions = self.entities.positions
        for number, sentence in enumerate(sentences):
            starts: Sequence[int] = ()
            ends: Sequence[int] = ()
            for start, end, target in sentence.spans:
                if is_page[number]:
                    entities = self.titles.get(normalize_title(target), [])
                else:
                    entities = [positions[target]] if target in positions else []
                for entity in entities:
                    if not starts:
                        starts, ends = zip(*token_offsets(sentence.text, self.language), strict=True)
                    yield number, entity, bisect.bisect_right(ends, start), bisect.bisect_left(starts, end), 1, 0, 0

    def _named_links(self, sentences: list[Sentence], tokens: list[list[str]], stemmed: StemmedTexts) -> np.ndarray:
        linker = self._linker
        matches = linker.match(stemmed)
        positions, bearers = linker.bearers(matches.name)
        matches = matches[positions]
        flat = np.array(list(itertools.chain.from_iterable(tokens)), dtype=object)
        words_before = to_starts(np.array([word.isalnum() for word in stemmed.words], dtype=bool)[stemmed.tokens])
        is_lower = np.array([sentence.text.islower() for sentence in sentences], dtype=bool)
        allowed = self._case_rule.allows(
            bearers,
            matches.start,
            flat,
            opens=words_before[matches.start] == words_before[stemmed.starts[matches.text]],
            caseless=is_lower[matches.text] | (not self.match_case),
        )
        matches, bearers = matches[allowed], bearers[allowed]
        # Unlike a gloss, running text that says "New York" does not speak of York.
        kept = ~lies_inside(matches.start, matches.end, matches.start, matches.end)
        kept &= linker.within_caps(linker.senses, linker.frequency)[matches.name]
        matches, bearers = matches[kept], bearers[kept]
        links = np.zeros(len(bearers), dtype=LINK)
        links["sentence"], links["entity"] = matches.text, linker.bearer_entity[bearers]
        links["start"] = matches.start - stemmed.starts[matches.text]
        links["end"] = matches.end - stemmed.starts[matches.text]
        links["senses"], links["frequency"] = linker.senses[matches.name], linker.frequency[matches.name]
        links["name_rank"] = linker.bearer_rank[bearers]
        return links


def _is_covered(links: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Mark the links that share a token with a given one."""
    starts, ends = np.sort(pack(given["sentence"], given["start"])), np.sort(pack(given["sentence"], given["end"]))
    begun = starts.searchsorted(pack(links["sentence"], links["end"]))
    return begun > ends.searchsorted(pack(links["sentence"], links["start"]), side="right")


def _add_subjects(links: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Link each sentence to its document's entity, with the span (0, 0) where it is not named."""
    is_subject = links["entity"] == subjects[links["sentence"]]
    unnamed = subjects >= 0
    unnamed[links["sentence"][is_subject]] = False
    added = np.zeros(unnamed.sum(), dtype=LINK)
    added["sentence"], added["entity"], added["senses"] = np.flatnonzero(unnamed), subjects[unnamed], 1
    return np.concatenate([added, links])


def _cap_entities(links: np.ndarray, max_entities: int) -> tuple[np.ndarray, int]:
    """Keep each sentence's surest entities, sorted by place, and count the sentences that had more."""
    links = links[np.lexsort((links["start"], links["entity"], links["sentence"]))]
    links = links[rank_in_groups(pack(links["sentence"], links["entity"])) < _MAX_PLACES]
    is_first = first_of_groups(pack(links["sentence"], links["entity"]))
    firsts = links[is_first]
    order = np.lexsort((firsts["start"], firsts["senses"].astype(np.int64) * firsts["frequency"], firsts["sentence"]))
    ranks = np.empty(len(firsts), dtype=np.int64)
    ranks[order] = rank_in_groups(firsts["sentence"][order])
    links = links[(ranks < max_entities)[np.cumsum(is_first) - 1]]
    order = np.lexsort((links["entity"], links["end"], links["start"], links["sentence"]))
    return links[order], int((ranks == max_entities).sum())
