"""The gates over counted evidence, which know no ids and so work on any graph. The package ships them pretrained."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from pykeen_ate.errors import InputError
from pykeen_ate.fusion.evidence import Evidence
from pykeen_ate.fusion.examples import RankingExamples
from pykeen_ate.fusion.fitting import Schedule, fit_ranking
from pykeen_ate.fusion.layout import Layout, to_matrix
from pykeen_ate.fusion.pairs import Pairs
from pykeen_ate.fusion.sources import Columns, Source
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.episodes import make_episode
from pykeen_ate.graph.logic import Logic
from pykeen_ate.nn.gate import Gate

__all__ = ["HIDDEN_DIM", "SHIPPED", "VERDICT_COLUMNS", "Prior", "gather_episodes", "run_gate"]

SHIPPED = Path(__file__).with_name("prior.safetensors")

#: What the verdict on a link reads. :mod:`pykeen_ate.fusion.findings` computes it.
VERDICT_COLUMNS = (
    *("logit", "log share", "log share of the unstated", "query's total", "rank", "mass below", "mass above"),
    *("is stated", "is in the hierarchy", "answers were hidden", "stated answers", "rate of missing links"),
    *("best stated", "worst stated", "mass at or below the stated", "behind the best stated"),
    *(
        "is below a stated",
        "is child of a stated",
        "is sibling of a stated",
        "anchor's children",
        "candidate's anchors",
    ),
    *("answers of an anchor", "mass of parents and siblings"),
)
HIDDEN_DIM, _VERDICT_DIM = 96, 32
_ADAPTATION = Schedule(epochs=2, rate=1.5e-3)
_ADAPTATION_EDGES, _MAX_EPISODES = 5000, 4


def run_gate(gate: nn.Module, pairs: Pairs, features: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Give a gate's logits for pairs with features of shape ``(pairs, features)``.

    :param others: the gate's arguments after the relations, each of shape ``(batch,)``
    """
    sizes = np.bincount(pairs.owners, minlength=len(pairs.queries))
    is_real = np.arange(max(1, sizes.max(initial=0))) < sizes[:, None]
    padded = np.zeros((*is_real.shape, features.shape[1]), dtype=np.float32)
    padded[is_real] = features
    device = next(gate.parameters()).device
    inputs = (torch.as_tensor(array, device=device) for array in (padded, pairs.queries.relations, *others))
    return gate(*inputs).cpu().numpy()[is_real]


def gather_episodes(
    sources: Iterable[Source], logic: Logic, text: Text, names: tuple[str, ...], edges: int, rng: np.random.Generator
) -> RankingExamples:
    """Make as many episodes as give so many missing answers, but only a few, and describe their queries."""
    parts: list[RankingExamples] = []
    while edges > 0 and len(parts) < _MAX_EPISODES:
        episode = make_episode(logic, edges, rng)
        parts.append(RankingExamples.gather(Evidence(sources, episode.graph, text), episode, names))
        edges -= len(episode.edges)
    return RankingExamples.concatenate(parts)


class Prior(nn.Module):
    """A gate that ranks a query's candidates, and a verdict that turns its logits into the probability of a link.

    :param num_relations: the directed relations that get weights of their own when it adapts to a graph
    """

    def __init__(self, layout: Layout, num_relations: int = 0) -> None:
        super().__init__()
        self.layout = layout
        self.gate = Gate(len(layout.pair_columns), num_relations, HIDDEN_DIM)
        #: The gate as it was before it adapted.
        self.pretrained = Gate(len(layout.pair_columns), hidden_dim=HIDDEN_DIM)
        self.verdict = Gate(len(VERDICT_COLUMNS), hidden_dim=_VERDICT_DIM)

    def logits(self, pairs: Pairs, columns: Columns, *, steady: bool = False) -> np.ndarray:
        """Give each pair's log-odds against the choice that no listed candidate is a missing answer.

        :param steady: take the mean with the pretrained gate, which no split and no seed has touched
        """
        features = to_matrix(columns, self.layout.pair_columns, len(pairs))
        gates = (self.gate, self.pretrained) if steady else (self.gate,)
        return np.mean([run_gate(gate, pairs, features) for gate in gates], axis=0)

    def verdict_logits(self, features: np.ndarray) -> np.ndarray:
        """Give the logit that each of some links is true, from features of shape ``(n, columns)``."""
        inputs = torch.as_tensor(features, dtype=torch.float, device=self.verdict.mean.device)
        return self.verdict(inputs.unsqueeze(0), inputs[:1]).squeeze(0).cpu().numpy()

    def adapt(self, sources: Iterable[Source], logic: Logic, text: Text, edges: int = _ADAPTATION_EDGES) -> None:
        """Go on training the gate, gently, on episodes of one graph that hide about so many edges."""
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        examples = gather_episodes(sources, logic, text, self.layout.pair_columns, edges, rng)
        fit_ranking(self.gate, examples, _ADAPTATION)

    def save(self, path: Path) -> None:
        """Write it as a safetensors file."""
        weights = {key: value for key, value in self.state_dict().items() if not key.startswith("pretrained.")}
        save_file(weights, path, metadata={"layout": self.layout.to_json()})

    @classmethod
    def load(cls, path: Path = SHIPPED, num_relations: int = 0) -> Self:
        """Read what :meth:`save` wrote."""
        layout, weights = _read(path)
        if not layout.is_current:
            raise InputError(f"The gate in {path} was pretrained on other columns than the sources give. Pretrain it.")
        prior = cls(layout, num_relations)
        weights |= {key.replace("gate.", "pretrained.", 1): x for key, x in weights.items() if key.startswith("gate.")}
        prior.load_state_dict(weights | {"gate.relations": prior.gate.relations})
        return prior


def _read(path: Path) -> tuple[Layout, dict[str, Tensor]]:
    with safe_open(path, "pt") as file:
        return Layout.from_json(file.metadata()["layout"]), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
