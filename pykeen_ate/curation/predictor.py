"""A trained model that takes ids or names and gives tables."""

import copy
import dataclasses
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from pykeen_ate.curation import vectors
from pykeen_ate.curation.answers import verdicts
from pykeen_ate.curation.answers.candidates import Among, of_types
from pykeen_ate.curation.answers.editing import with_edges, with_new_entities
from pykeen_ate.curation.answers.explanation import Explanation
from pykeen_ate.curation.answers.knowledge import Edits, Knowledge, KnowledgeBase
from pykeen_ate.curation.answers.questions import (
    OneOrMore,
    Questions,
    as_list,
    find_queries,
    find_questions,
    find_triples,
    is_several,
)
from pykeen_ate.curation.common.names import Names
from pykeen_ate.curation.common.proposals import Proposal, proposal_table, table_proposals
from pykeen_ate.curation.decisions import Decisions, DecisionSources, Outcome, read_decisions
from pykeen_ate.curation.exports import Export, export
from pykeen_ate.curation.pages.surroundings import Surroundings
from pykeen_ate.curation.proposing import audit, placement, suggestions
from pykeen_ate.curation.proposing.requests import read_requests
from pykeen_ate.curation.proposing.suggestions import MAX_QUERIES, MIN_PROBABILITY
from pykeen_ate.curation.reading.proposals import read
from pykeen_ate.curation.reporting.assessment import Assessment
from pykeen_ate.curation.reporting.report import render_report
from pykeen_ate.curation.updating.update import update
from pykeen_ate.datasets.readers import Columns, TableSource, TextSource
from pykeen_ate.errors import InputError
from pykeen_ate.fusion import Advisor
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.schema import Schema
from pykeen_ate.mentions.linker import table_language
from pykeen_ate.mentions.readers import Corpus
from pykeen_ate.models.protocols import AddsEntities
from pykeen_ate.runs.saving import Run
from pykeen_ate.storage import atomic_file
from pykeen_ate.text.resolve import VectorSource
from pykeen_ate.text.table import TextTable
from pykeen_ate.text_fusion import FusionModel

__all__ = ["BasePredictor"]

logger = logging.getLogger(__name__)


class BasePredictor:
    """All of :class:`pykeen_ate.Predictor` but the review page, which is built on this class."""

    def __init__(self, run: Run) -> None:
        #: The PyKEEN model as it was evaluated, in evaluation mode.
        self.model = run.model
        self.graph, self.calibration = run.graph, run.calibration
        #: The content of PyKEEN's ``results.json``.
        self.results = run.results
        self.relation_to_id = dict(run.graph.relations.positions)
        self._run, self._edits = run, Edits()
        self._with_test = self._without_test = KnowledgeBase(run.model, run.graph, with_test=True)
        if "testing" in run.graph.splits:
            self._without_test = KnowledgeBase(run.model, run.graph, with_test=False)

    def __repr__(self) -> str:
        sizes = f"{len(self.entities):,} entities, {len(self.relation_to_id):,} relations"
        return f"Predictor({type(self.model).__name__}, {sizes})"

    def _know(self, decisions: DecisionSources | None = None, *, with_test: bool = True) -> Knowledge:
        edits = self._edits if decisions is None else self._with_decisions(decisions)
        return (self._with_test if with_test else self._without_test).know(edits)

    def _with_decisions(self, sources: DecisionSources | None) -> Edits:
        decisions = read_decisions(sources, self.names)
        edits = dataclasses.replace(self._edits, decisions=decisions)
        if not isinstance(sources, Decisions):  # the review page shows these itself
            _warn(self._with_test.know(edits).outcome.notes())
        return edits

    @property
    def knowledge(self) -> Knowledge:
        """The facts with all edits and decisions, and what those decisions do to the run's graph."""
        return self._know()

    @property
    def names(self) -> tuple[Names, Names]:
        """What finds the entities, and what finds the relations, that a table of decisions may name."""
        return self._with_test.names(self._edits)

    def outcome(self, decisions: DecisionSources) -> Outcome:
        """Work out what decisions do to the run's own graph, without the entities and triples that calls have added."""
        return self._with_test.outcome(Edits(decisions=read_decisions(decisions, self._with_test.names(Edits()))))

    @property
    def entities(self) -> TextTable:
        """One record for each entity id, with those that were added or accepted."""
        return self._know().entities

    @property
    def entity_to_id(self) -> dict[str, int]:
        """Each entity's position in :attr:`entities`."""
        return self.entities.positions

    @property
    def facts(self) -> Graph:
        """The triples of every split, with all changes."""
        return self._know().facts

    @property
    def schema(self) -> Schema:
        """What is declared about the graph, such as which relations are its class hierarchy."""
        return self.graph.schema

    @property
    def advisor(self) -> Advisor:
        """The model, answering in ids from :attr:`facts`."""
        return self._know().advisor

    # Changing what is known

    def add_entities(
        self, entities: TextSource | None = None, triples: Questions | None = None, *, columns: Columns = None
    ) -> None:
        """Add entities by their text, their triples or both, in place, as queries and as candidates.

        Without triples, no score between old entities changes. If one entity or triple cannot be added, none is.

        A taken id is refused, and so is a text without a known word. WordAligned and NLTransE need an
        ``alignment_weight`` above 0.

        :param entities: a DataFrame or a file with ``id``, ``name`` and perhaps ``description`` and ``aliases``.
            Without an ``id``, the name is the id.
        :param triples: as for :meth:`add_triples`, but a head or tail that is not known is a new entity's id
        :param columns: which column plays which role, where the headers do not say: ``"id=code,name=title"``
        """
        edits = with_new_entities(self.model, self._with_test, self._edits, entities, triples, columns)
        self._with_test.know(edits).find_advisor()  # reads the text, which may fail
        self._edits = edits

    def add_triples(self, triples: Questions, *, columns: Columns = None) -> None:
        """Count triples as facts from now on, with no training. If one names an unknown entity, none is added.

        :param triples: as for :meth:`classify`, and so is ``columns``
        """
        self._edits = with_edges(self._with_test, self._edits, triples, columns, are_facts=True)

    def remove_triples(self, triples: Questions, *, columns: Columns = None) -> None:
        """Stop counting stated triples as facts, with no training. If one is not stated, none is removed."""
        self._edits = with_edges(self._with_test, self._edits, triples, columns, are_facts=False)

    def set_decisions(self, decisions: DecisionSources | None) -> None:
        """Count a table's accepted rows as facts, and propose no decided row again. This replaces earlier decisions.

        A request with an accepted parent becomes an entity. A merged term's edges and names go to the term that
        remains.

        :param decisions: a table of proposals with its column ``decision`` filled in, as a file or a DataFrame; a
            list of such; or ``None``
        """
        self._edits = self._with_decisions(decisions)

    def update(self, data: str | os.PathLike[str], out: str | os.PathLike[str], **reading: Any) -> pd.DataFrame:
        """Save the run for the graph's next release, with no training. This predictor and its run do not change.

        The data's facts replace the run's. Text, declarations and false labels that it does not mention are kept.

        :param data: the release, as :func:`pykeen_ate.datasets.load_dataset` takes it with the options ``reading``.
            Of these, ``corpus`` names documents to add to the run's.
        :param out: a new folder
        :returns: what changed: ``change``, ``id``, ``name`` and ``detail``
        """
        return update(self._run, data, out, **reading)

    # Questions that a user brings

    def predict(
        self,
        *,
        relation: OneOrMore | None = None,
        head: OneOrMore | None = None,
        tail: OneOrMore | None = None,
        k: int = 10,
        include_known: bool = False,
        questions: TableSource | None = None,
        type: OneOrMore | None = None,
        among: Among | None = None,
    ) -> pd.DataFrame:
        """Given two of ``head``, ``relation`` and ``tail``, rank the third. With lists, each combination is asked.

        :param include_known: whether to list known answers too. Otherwise facts are left out, and for a single question
            their names are in the table's ``attrs["known"]``. Triples that are labelled false or rejected are left out
            too, and so is the entity itself, unless the relation links some entity to itself.
        :param questions: a table with ``head``, ``relation`` and ``tail``, in which each row leaves one of them empty
        :param type: list only entities of these types, or below these classes
        :param among: list only these entities, or relations: a list of ids or names, or a file with one in each row
        :returns: the best ``k``: ``id``, ``name``, ``score`` (comparable within one question only), ``description``;
            with ``include_known``, the split in which the fact is ``known``, ``"added"`` or ``"false"``; and
            ``logic``, which is ``"entailed"``, ``"forbidden"``, ``"overruled"`` or empty. For lists and tables of
            questions, the ``question``'s number and the whole triple come first.
        """
        _check_positive(k=k)
        knowledge = self._know()
        asked = find_questions(knowledge, head=head, relation=relation, tail=tail, questions=questions)
        tables = verdicts.predict(knowledge, asked, k, include_known=include_known, types=as_list(type), among=among)
        if questions is None and not any(map(is_several, (head, relation, tail))):
            return tables[0]
        return verdicts.join_answers(knowledge, asked, tables)

    def classify(self, triples: Questions, *, true_share: float | None = None, columns: Columns = None) -> pd.DataFrame:
        """Say whether triples are true, with a row for each, in order.

        A triple that you labelled false is false. What the declared rules entail is true, and what they forbid is
        false unless it is stated. Any other stated triple is judged as if it were hidden. A test split that you
        supplied is not read.

        :param triples: a file, a DataFrame, or ``(head, relation, tail)`` tuples or dictionaries; each may have a label
        :param true_share: the share of true triples among the other rows, if you know it. Their ``probability`` then
            follows from that and their score. By default it is that of :meth:`suggest`, unless your validation split
            has labels, which give the share. ``prediction`` depends on the score alone.
        :param columns: which column plays which role, where the headers do not say: ``"head=from,tail=to"``
        :returns: the ids, ``score``, ``prediction`` (1 or -1), ``probability``, the names, ``known`` and ``logic`` as
            in :meth:`predict`, the ``reason`` for a verdict that is not the score's, and the input's ``label``
        """
        knowledge = self._know(with_test="testing" not in self.graph.given_splits)
        found, labels, _ = find_triples(triples, knowledge, columns)
        if self.graph.held_out(self.model)[1] is None and not isinstance(self.model, FusionModel):
            logger.warning("The run has no validation triples, so its thresholds are probably too strict.")
        if true_share is None and "validation" in self.graph.labelled:
            true_share = self.calibration.true_share
        judged = verdicts.classify(knowledge, self.calibration, found, true_share)
        words = {name: judged.pop(name) for name in ("logic", "reason")}
        table = knowledge.tabulate(found, **judged).assign(known=self._know().known(found), **words)
        table.attrs["true_share"] = true_share
        return table if labels is None else table.assign(label=labels)

    def explain(self, head: str, relation: str, tail: str) -> Explanation:
        """Show why a triple scores as it does: each source's share, the sentences read, short paths, and logic."""
        knowledge = self._know()
        return verdicts.explain(knowledge, np.array([knowledge.find(head, relation, tail)]))

    # Proposals

    def suggest(
        self,
        k: int | None = None,
        *,
        relation: OneOrMore | None = None,
        under: OneOrMore | None = None,
        type: OneOrMore | None = None,
        include_entailed: bool = False,
        exclude_test: bool = True,
        max_queries: int = MAX_QUERIES,
        decisions: DecisionSources | None = None,
    ) -> pd.DataFrame:
        """List the likeliest missing triples. Only the first call after a change takes long.

        The list can be accepted as a whole: it breaks no rule of the graph, and no row follows from the others.

        Imported ids, about which your files say nothing, are left out.

        :param k: how many to list. By default at most 100, and none with a probability below 0.05.
        :param relation: list triples of these relations only
        :param under: list only triples about these terms and those below them
        :param type: list only triples whose head or tail has one of these types, or lies below such a class
        :param include_entailed: also list triples that follow from the stated ones
        :param exclude_test: ``False`` reads no test triple, so that they may be suggested, to measure precision
        :param max_queries: the most queries to ask outside the class hierarchy; time grows with it
        :param decisions: as for :meth:`set_decisions`, for this call only
        :returns: a table of at most ``k`` proposals
        """
        k, min_probability = (100, MIN_PROBABILITY) if k is None else (k, 0.0)
        _check_positive(k=k, max_queries=max_queries)
        knowledge = self._know(decisions, with_test=exclude_test)
        relations = [knowledge.relation_names.find(name) for name in as_list(relation)]
        branches = [knowledge.names.find(name) for name in as_list(under)]
        if branches and not len(knowledge.logic.upward):
            raise InputError(
                "The graph has no class hierarchy, so no term is under another. Leave out --under (under=)."
            )
        involving = of_types(knowledge, types) if (types := as_list(type)) else None
        rows = suggestions.suggest(
            knowledge,
            k,
            relations,
            branches,
            involving=involving,
            include_entailed=include_entailed,
            max_queries=max_queries,
            min_probability=min_probability,
        )
        return proposal_table(rows)

    def read(
        self,
        documents: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        k: int = 100,
        *,
        relation: OneOrMore | None = None,
        decisions: DecisionSources | None = None,
        encoder: VectorSource | None = None,
        scheduler: str | None = None,
    ) -> pd.DataFrame:
        """List the facts that documents state and the graph lacks, each with its best sentence.

        A run that has no trained reader learns one from the documents, where they mention facts that the graph has.

        :param documents: a file or a folder, or a list of such. A file that cannot be read is logged and listed in
            ``attrs["problems"]``, and the rest are read.
        :param relation: list facts of these relations only
        :param decisions: as for :meth:`set_decisions`, for this call only
        :param encoder: learn a new reader on this encoder, or on ``"skipgram"``, which needs no download
        :param scheduler: the address of a Dask scheduler, whose workers then link and read the documents
        :returns: a table of at most ``k`` proposals, the likeliest first
        """
        _check_positive(k=k)
        corpus = Corpus(documents) if isinstance(documents, str | os.PathLike) else Corpus(*documents)
        knowledge, problems = self._know(decisions), list[str]()
        relations = [knowledge.relation_names.find(name) for name in as_list(relation)]
        device = self.model.device
        rows = read(knowledge, corpus, k, relations, problems, encoder=encoder, scheduler=scheduler, device=device)
        table = proposal_table(rows)
        table.attrs["problems"] = problems
        return table

    def place(self, requests: TableSource, k: int = 5, *, decisions: DecisionSources | None = None) -> pd.DataFrame:
        """Find requested terms' duplicates, parents, children and other relations. The predictor does not change.

        ``child`` rows assume that the request goes under its first parent. A request that is likely a duplicate gets no
        children, and its other rows share the probability that remains. Terms of different types are never duplicates,
        and only the fusion models compare meanings. To keep the commas in a synonym, separate the synonyms with bars.

        :param requests: a file or a DataFrame with a name, and perhaps an id, a definition, synonyms and a suggested
            parent. What is wrong with a row is logged and listed in ``attrs["problems"]``, and the rest are answered.
        :param k: the most rows of each of the four kinds for one request
        :param decisions: as for :meth:`set_decisions`, for this call only
        :returns: a table of proposals, request by request
        """
        _check_positive(k=k)
        knowledge, notes = self._know(decisions), list[str]()
        found, problems = read_requests(requests, knowledge, notes)
        table = proposal_table(placement.place(knowledge, found, k, problems))
        _warn([*notes, *problems])
        table.attrs["problems"] = problems
        return table

    def audit(
        self,
        k: int | None = None,
        *,
        finding: OneOrMore | None = None,
        decisions: DecisionSources | None = None,
    ) -> pd.DataFrame:
        """List stated edges that may be wrong or needless, and entities that look like duplicates.

        :param k: how many to list. By default at most 200, and no guess with a probability below 0.05.
        :param finding: list only these of ``cycle``, ``disjoint``, ``conflict``, ``unlikely``, ``duplicate`` and
            ``redundant``
        :param decisions: as for :meth:`set_decisions`, for this call only
        :returns: a table of at most ``k`` proposals, with some of each kind that was found. ``attrs["found"]`` counts
            the findings that rest on a rule, whether listed or not.
        """
        k, min_probability = (200, MIN_PROBABILITY) if k is None else (k, 0.0)
        _check_positive(k=k)
        if unknown := set(as_list(finding)).difference(audit.FINDINGS):
            raise InputError(f"There is no finding {unknown.pop()!r}. Choose among {', '.join(audit.FINDINGS)}.")
        findings = [*dict.fromkeys(as_list(finding))] or audit.FINDINGS
        rows, counts = audit.audit(self._know(decisions), k, findings, min_probability)
        table = proposal_table(rows)
        table.attrs["found"] = counts
        return table

    def propose(self, *, relation: str, head: str | None = None, tail: str | None = None, k: int = 5) -> pd.DataFrame:
        """Answer one question of :meth:`predict` with a table of proposals, which has probabilities and evidence."""
        _check_positive(k=k)
        knowledge = self._know()
        ((anchor, directed),) = find_queries(knowledge, head=head, relation=relation, tail=tail).tolist()
        return proposal_table(suggestions.best_answers(knowledge, anchor, directed, k))

    def alternatives(self, row: Proposal, k: int = 5) -> list[Proposal]:
        """List the edges that could be added in place of a row's. Those for a ``remove`` row replace its edge."""
        _check_positive(k=k)
        return suggestions.alternatives(self._know(), row, k)

    def open_proposals(self, rows: Sequence[Proposal]) -> list[Proposal]:
        """Keep the rows that no change has settled, made redundant or contradicted. This asks no model."""
        return list(suggestions.still_open(self._know(), rows))

    # Sharing

    def assess(self) -> Assessment:
        """Give the results on the test split, beside those of the base model alone."""
        return Assessment(self.model, self.graph, self.calibration, self._run.ranks)

    def embed(
        self, out: str | os.PathLike[str] | None = None, *, kind: str = "entities", overwrite: bool = False
    ) -> pd.DataFrame:
        """Give the ``id``, ``name`` and ``vector`` of each entity, with those that were added, or of each relation.

        A vector is the model's representations side by side. A complex one gives its real parts, and then its imaginary
        parts. ATE and AATE give their base's vectors. In word2vec's format, ``_`` stands for each space in an id.

        :param out: a file to write too: ``.parquet``, ``.npz``, or word2vec's ``.txt``, ``.vec`` or ``.bin``
        :param kind: ``"entities"`` or ``"relations"``
        """
        model, entities = self.model, self.graph.entities
        if kind == "entities" and len(self.entities) > len(entities) and isinstance(model, AddsEntities):
            model = copy.deepcopy(model)
            links = self.facts.triples[self.facts.triples[:, ::2].max(axis=1) >= len(entities)]
            triples = torch.from_numpy(links) if isinstance(model, FusionModel) else None
            model.add_entities(TextTable(list(self.entities)[len(entities) :]), triples)
            entities = self.entities
        return vectors.embed(model, entities, self.graph.relations, out, kind=kind, overwrite=overwrite)

    def report(
        self, path: str | os.PathLike[str], *, k: int = 20, max_queries: int = MAX_QUERIES, overwrite: bool = False
    ) -> Path:
        """Write one self-contained HTML page: the best ``k`` suggestions and audit findings, and then the metrics."""
        path = Path(path).expanduser()
        if path.is_dir() or (path.exists() and not overwrite):
            way_out = "Name a file." if path.is_dir() else "Choose another path, or pass --overwrite (overwrite=True)."
            raise InputError(f"{path} exists already. {way_out}")
        language = table_language(self.entities)
        with atomic_file(path) as draft:
            page = render_report(
                type(self.model).__name__,
                self.graph,
                self.results,
                self.assess() if "testing" in self.graph.splits else None,
                around=Surroundings(self.facts, self.entities, self.graph.relations, self.schema, language),
                outcome=self._know().outcome,
                suggestions=table_proposals(self.suggest(k, max_queries=max_queries)),
                findings=table_proposals(self.audit(k)),
            )
            draft.write_text(page, encoding="utf-8")
        return path

    def export(self, decisions: DecisionSources, format: str, *, first_id: str | None = None) -> Export:
        """Give the accepted rows as a file's text for an ontology's tools. What it lacks is logged, and in ``notes``.

        :param decisions: a table of decisions, or several
        :param format: ``kgcl``, ``robot``, ``sssom`` or ``tsv``
        :param first_id: such as ``PATO:0100000``; new terms that came without an id are numbered from it
        """
        result = export(self.outcome(decisions), format, first_id=first_id)
        _warn(result.notes)
        return result


def _warn(lines: Iterable[str]) -> None:
    for line in lines:
        logger.warning("%s", line)


def _check_positive(**options: int) -> None:
    for name, value in options.items():
        if value < 1:
            raise InputError(f"{name} must be at least 1, not {value}.")
