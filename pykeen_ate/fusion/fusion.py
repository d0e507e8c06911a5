"""Sources and the gates that weigh them: fitted once, and then asked about any graph."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from more_itertools import sliced
from torch import Tensor, nn

from pykeen_ate.arrays import has_keys, pack, pair_keys, spread
from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.errors import InputError
from pykeen_ate.fusion.evidence import Evidence
from pykeen_ate.fusion.examples import RankingExamples, query_folds
from pykeen_ate.fusion.fitting import Schedule, cross_fit_ranking, fit_ranking, fit_truth, sample_of, score_examples
from pykeen_ate.fusion.layout import Layout, to_matrix
from pykeen_ate.fusion.pairs import Pairs, Queries
from pykeen_ate.fusion.prior import HIDDEN_DIM, VERDICT_COLUMNS, Prior, run_gate
from pykeen_ate.fusion.sources import Columns, Source
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.episodes import Episode, hide_like
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.memory import release_memory
from pykeen_ate.nn.gate import CrossFittedGate, Gate
from pykeen_ate.progress import progress

__all__ = ["Fusion", "Layouts", "Ranking"]

#: The ranker also learns with this share of the entities hidden, as if they were new.
HIDDEN_SHARE = 0.25
#: A new entity lacks all its links and an old one few, so beside the hidden ones this share of the others is asked.
_OLD_AMONG_HIDDEN = 0.1
#: The classifier sees this share of its examples once more, with the hidden entities.
_CLASSIFIED_AMONG_HIDDEN = 0.3
#: The most validation triples that are asked with the hidden entities.
_MAX_AMONG_HIDDEN = 4000
_EXAMPLES_PER_FIT, _MOST_EPOCHS = 30_000, 8
_FEWEST_RANKING_EPOCHS, _FEWEST_CLASSIFYING_EPOCHS, _PRACTICE_EPOCHS = 3, 2, 2
#: A few examples can only spoil the prior. So the rates grow with them, and the apprentice's weight falls.
_RATE, _PRACTICE_RATE, _PRIOR_WEIGHT, _ENOUGH_EXAMPLES = 1e-2, 2.5e-3, 0.75, 8000
_WEIGHT_DECAY = 1.0
#: Practice hides a fifth of the triples. A query's cost grows with the entities, so their product is bounded too.
_PRACTICE_SHARE, _MAX_PRACTICE_TRIPLES, _MAX_PRACTICE_COST = 0.2, 50_000, 800_000_000
#: More than this share is hidden in two halves, so that the graph stays like itself.
_AT_ONCE = 0.05
_TRIPLES_PER_BATCH = 512


@dataclasses.dataclass(frozen=True)
class Layouts:
    """The columns of the prior, and those of the other gates."""

    FILE = "columns.json"

    prior: Layout
    gates: Layout

    @property
    def is_current(self) -> bool:
        """Whether the sources still give these columns."""
        return self.prior.is_current and self.gates.is_current

    def save(self, folder: Path) -> None:
        """Write into an existing folder."""
        content = {name: json.loads(layout.to_json()) for name, layout in vars(self).items()}
        (folder / self.FILE).write_text(json.dumps(content, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Read what :meth:`save` wrote, if it wrote there."""
        if not (folder / cls.FILE).is_file():
            return None
        content = json.loads((folder / cls.FILE).read_text(encoding="utf-8"))
        return cls(**{name: Layout.from_json(json.dumps(layout)) for name, layout in content.items()})


class Ranking(NamedTuple):
    """A batch's shortlists. All but the pairs have shape ``(pairs,)``."""

    pairs: Pairs
    #: ``True`` for an old entity of the shortlist, and ``False`` for a new one or one that the caller added.
    is_rival: np.ndarray
    columns: Columns
    prior_logits: np.ndarray
    logits: np.ndarray

    @property
    def log_probabilities(self) -> np.ndarray:
        """The log-probability of being the missing answer. One that is no rival gets it as if it alone were added."""
        relative = self.logits - self.pairs.log_total(self.logits, self.is_rival)[self.pairs.owners]
        return np.where(self.is_rival, relative, -np.logaddexp(0, -relative))

    def shared_out(self, counted: np.ndarray) -> np.ndarray:
        """Give the final logits, shifted so that those of a mask add up as the prior's do.

        The ranker knows best which answer a query lacks. Only the prior has learned whether it lacks one at all.
        """
        prior, own = (self.pairs.log_total(x, counted, with_none=False) for x in (self.prior_logits, self.logits))
        return self.logits + np.subtract(prior, own, out=np.zeros(len(own)), where=np.isfinite(own))[self.pairs.owners]


class Fusion(nn.Module):
    """The prior weighs the counted sources. Its copy practises on the graph, and a ranker adds what all sources say.

    :param num_relations: without their directions
    :param layouts: the columns of stored gates; by default those of the prior and of the sources
    :param has_ranker: ``False`` leaves the prior to answer alone, with no ranker and no classifier
    """

    def __init__(
        self,
        sources: Sequence[Source],
        num_relations: int,
        prior: Prior,
        layouts: Layouts | None = None,
        *,
        has_ranker: bool = True,
    ) -> None:
        super().__init__()
        self.sources = {source.name: source for source in sources}
        #: The sources that the gates are shown. The columns of the others are zeros.
        self.active = tuple(self.sources)
        self.modules_of_sources = nn.ModuleDict({x.name: x for x in sources if isinstance(x, nn.Module)})
        self.modules_of_sources.requires_grad_(False)
        self.layouts, self.prior = layouts or Layouts(prior.layout, Layout.of(sources)), prior
        self.apprentice = self.ranker = self.classifier = self.open_verdict = None
        if has_ranker:
            directed = Directed.count(num_relations)
            #: The prior after practice, to whose logits the ranker's are added.
            self.apprentice = Gate(len(self._practice_columns), directed, HIDDEN_DIM)
            self.ranker = CrossFittedGate(1 + len(self.layouts.gates.ranking_columns), directed)
            self.classifier = CrossFittedGate(2 * (1 + len(self.layouts.gates.pair_columns)), num_relations)
            width = len(VERDICT_COLUMNS) + len(self.detail_columns)
            self.open_verdict = Gate(width, directed)
        #: How many confident findings the open verdict had for each query of the training graph; 0 if it is not fitted.
        self.open_unrest: Tensor
        self.register_buffer("open_unrest", torch.tensor(0.0))
        #: What the apprentice's logits count before the ranker's are added.
        self.prior_weight: Tensor
        self.register_buffer("prior_weight", torch.tensor(1.0))
        #: The packed queries that the ranker was fitted on, sorted.
        self.seen_queries = np.empty(0, dtype=np.int64)

    @property
    def detail_columns(self) -> tuple[str, ...]:
        """What the open verdict reads besides the prior's verdict's columns."""
        return () if self.ranker is None else (*self.layouts.gates.ranking_columns, "logit", "log probability")

    @property
    def _practice_columns(self) -> tuple[str, ...]:
        entries = self.layouts.gates.sources.items()
        return Layout({name: entry for name, entry in entries if not self.sources[name].is_learned}).pair_columns

    def use(self, names: Iterable[str]) -> None:
        """Show the gates some of the sources only. They must then be fitted again."""
        names = {name.strip().lower() for name in names}
        if unknown := names - self.sources.keys():
            raise InputError(f"The sources must be among {', '.join(self.sources)}, and {min(unknown)!r} is not.")
        self.active = tuple(name for name in self.sources if name in names)

    @property
    def counted_sources(self) -> list[Source]:
        """The active sources that the prior reads."""
        return [self.sources[name] for name in self.active if name in self.prior.layout.sources]

    def evidence(self, graph: Graph, text: Text, *, counted_only: bool = False) -> Evidence:
        """Show a graph to the active sources, or only to those that can judge its own edges."""
        return Evidence(self.counted_sources if counted_only else map(self.sources.get, self.active), graph, text)  # type: ignore[arg-type]

    # Asking

    def rank(
        self, evidence: Evidence, queries: Queries, extra: Pairs | None = None, *, prior_only: bool = False
    ) -> Ranking:
        """Shortlist, describe and score each query's candidates.

        :param extra: further pairs to score, which change no other pair's score
        """
        pairs = listed = evidence.shortlist(queries)[0]
        is_listed = np.ones(len(pairs), dtype=bool)
        if extra is not None:
            pairs = Pairs.union(queries, [listed, extra])
            is_listed = pairs.total(pairs.find(listed.owners, listed.candidates)[1]) > 0
        columns = evidence.describe(pairs, is_listed)
        is_rival = is_listed & ~evidence.graph.is_new[pairs.candidates]
        return Ranking(pairs, is_rival, columns, *self.logits(pairs, columns, prior_only=prior_only))

    @torch.no_grad()
    def logits(self, pairs: Pairs, columns: Columns, *, prior_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Give the prior's logits, and the final ones."""
        prior = self.prior.logits(pairs, columns, steady=prior_only)
        if self.apprentice is None or self.ranker is None or prior_only:
            return prior, prior
        queries = pairs.queries
        is_seen = has_keys(self.seen_queries, queries.keys)
        folds = np.where(is_seen, query_folds(queries.anchors, queries.relations), -1)
        start = run_gate(self.apprentice, pairs, to_matrix(columns, self._practice_columns, len(pairs)))
        features = to_matrix({**columns, "prior": start}, [*self.layouts.gates.ranking_columns, "prior"], len(pairs))
        return prior, float(self.prior_weight) * start + run_gate(self.ranker, pairs, features, folds)

    def _describe_triples(self, evidence: Evidence, triples: np.ndarray) -> Tensor:
        """Describe ``(n, 3)`` triples from both ends, to shape ``(n, 2, features)``. The prior's logit comes last."""
        edges, sides = Directed.edges(triples), []
        for pairs in map(Pairs.of_edges, (edges, Directed.reverse(edges))):
            columns = evidence.describe(pairs)
            columns["prior"] = self.prior.logits(pairs, columns)
            sides.append(to_matrix(columns, [*self.layouts.gates.pair_columns, "prior"], len(pairs)))
        return torch.from_numpy(np.stack(sides, axis=1))

    @torch.no_grad()
    def classify(self, evidence: Evidence, triples: np.ndarray) -> np.ndarray:
        """Give the logit that each of ``(n, 3)`` triples is a missing fact. No shortlist is needed."""

        def judge(batch: np.ndarray) -> Tensor:
            features = self._describe_triples(evidence, batch)
            if self.classifier is None:
                return features[..., -1].mean(dim=1)
            # Which false triples the gates saw is not kept, so each triple goes to the gate that never saw its pair.
            inputs = features.flatten(1).unsqueeze(1), torch.from_numpy(batch[:, 1]), _pair_folds(batch)
            return self.classifier(*(x.to(self.prior.gate.mean.device) for x in inputs)).squeeze(1).cpu()

        return torch.cat([torch.empty(0), *evidence.map(judge, _batches(triples))]).numpy()

    # Fitting

    def note_validation(self, triples: np.ndarray) -> None:
        """Remember the ``(n, 3)`` triples that the ranker is fitted on, whose queries only one gate may answer."""
        edges = Directed.both_ways(triples)
        self.seen_queries = np.unique(pack(edges[:, 0], edges[:, 1]))

    @torch.no_grad()
    def practise(self, graph: Graph, text: Text, validation: np.ndarray) -> None:
        """Let a copy of the prior find hidden training triples that are like the ``(n, 3)`` validation triples.

        Those are far more, but only the sources that remember no triple can be heard.
        """
        assert self.apprentice is not None
        names, rng = self._practice_columns, np.random.default_rng(int(torch.randint(2**31, ())))
        sources = [self.sources[name] for name in self.active if not self.sources[name].is_learned]
        count = min(math.ceil(_PRACTICE_SHARE * len(graph)), _MAX_PRACTICE_TRIPLES, _MAX_PRACTICE_COST // text.num_old)

        def batches() -> Iterator[RankingExamples]:
            for size in [count] if count <= _AT_ONCE * len(graph) else [math.ceil(count / 2)] * 2:
                episode = hide_like(graph, validation, size, rng)
                yield from RankingExamples.batches(Evidence(sources, episode.graph, text), episode, names)
                del episode
                release_memory()

        examples = RankingExamples.concatenate(batches())
        self.apprentice.take_over(self.prior.gate, names, self.prior.layout.pair_columns, sample_of(examples.features))
        fit_ranking(self.apprentice, examples, Schedule(_PRACTICE_EPOCHS, _plenty(examples) * _PRACTICE_RATE))

    @torch.no_grad()
    def fit(
        self, graph: Graph, text: Text, validation: np.ndarray, truth: Graph, labelled: LabelledTriples | None
    ) -> Evidence:
        """Fit the ranker and the classifier: on the graph as it is, and with some entities hidden as if they were new.

        :param graph: the one that the learned sources were trained on
        :param validation: shape ``(n, 3)``; true triples that they never saw
        :param truth: all training and validation triples
        :param labelled: true and false triples for the classifier, which is left as it is if there are none
        :returns: the evidence about ``graph``
        """
        self.note_validation(validation)
        is_hidden = torch.rand(text.num_old).numpy() < HIDDEN_SHARE
        is_hidden = np.pad(is_hidden, (0, truth.num_entities - text.num_old))
        is_asked = is_hidden[validation[:, ::2]].any(axis=1) | (torch.rand(len(validation)).numpy() < _OLD_AMONG_HIDDEN)
        asked = sample_rows(torch.from_numpy(validation[is_asked]), _MAX_AMONG_HIDDEN).numpy()
        names = (*self.layouts.gates.ranking_columns, "prior")
        rows = torch.arange(0 if labelled is None else len(labelled))
        repeated = rows[torch.rand(len(rows)) < _CLASSIFIED_AMONG_HIDDEN]
        described: list[Tensor] = []
        kept: list[Evidence] = []

        def describe(evidence: Evidence, triples: np.ndarray, classified: Tensor) -> Iterator[RankingExamples]:
            if labelled is not None:
                batches = _batches(labelled.triples[classified].numpy())
                parts = evidence.map(lambda batch: self._describe_triples(evidence, batch).flatten(1), batches)
                described.extend(progress(parts, "Describing triples", total=len(batches)))
            episode = Episode(evidence.graph, Directed.both_ways(triples), truth)
            yield from RankingExamples.batches(evidence, episode, names)

        def examples() -> Iterator[RankingExamples]:
            # One graph after the other, so that their evidence never takes memory together.
            yield from describe(self.evidence(graph.hiding(is_hidden), text), asked, repeated)
            release_memory()
            kept.append(self.evidence(graph, text))
            yield from describe(kept[0], validation, rows)

        self._fit_ranker(RankingExamples.concatenate(examples()), names)
        if labelled is not None:
            order = torch.cat([repeated, rows])
            self._fit_classifier(torch.cat(described), labelled.triples[order].numpy(), labelled.labels[order])
        return kept[0]

    def _fit_ranker(self, examples: RankingExamples, names: Sequence[str]) -> None:
        assert self.ranker is not None
        assert self.apprentice is not None
        if not len(examples.features):
            for gate in self.ranker.gates:
                gate.restart(examples.features)  # type: ignore[operator]
            return
        start = score_examples(self.apprentice, examples, torch.tensor([*map(names.index, self._practice_columns)]))
        examples.features[:, -1] = start
        self.prior_weight.fill_(1 - _plenty(examples) * (1 - _PRIOR_WEIGHT))
        schedule = Schedule(_epochs(len(examples), _FEWEST_RANKING_EPOCHS), _plenty(examples) * _RATE, _WEIGHT_DECAY)
        cross_fit_ranking(self.ranker, examples, schedule, float(self.prior_weight) * start)

    def _fit_classifier(self, features: Tensor, triples: np.ndarray, labels: Tensor) -> None:
        assert self.classifier is not None
        folds = _pair_folds(triples)
        schedule = Schedule(_epochs(len(triples) // 2, _FEWEST_CLASSIFYING_EPOCHS), _RATE)
        for fold, gate in enumerate(progress(self.classifier.gates, "Fitting the classifier")):
            rows, relations = (folds != fold).nonzero().squeeze(1), torch.from_numpy(triples[:, 1])
            fit_truth(gate, features, relations, labels, rows, schedule)


def _plenty(examples: RankingExamples) -> float:
    return min(1.0, len(examples) / _ENOUGH_EXAMPLES) ** 0.5


def _epochs(examples: int, fewest: int) -> int:
    return max(fewest, min(_MOST_EPOCHS, round(_EXAMPLES_PER_FIT / max(1, examples))))


def _batches(triples: np.ndarray) -> list[np.ndarray]:
    return [*sliced(triples, _TRIPLES_PER_BATCH)]


def _pair_folds(triples: np.ndarray) -> Tensor:
    """Give each of ``(n, 3)`` triples the fold of its two entities, whatever the relation and the direction."""
    return torch.from_numpy(spread(pair_keys(triples[:, 0], triples[:, 2]), CrossFittedGate.FOLDS))
