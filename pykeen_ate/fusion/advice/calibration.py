"""The calibration step: from a finding's features to the probability that its edge belongs in the graph.

How often a doubt is justified depends on how many faults a graph has. So the calibrator gives two probabilities: one
for a damaged graph, learned from planted faults, and one for a well-kept graph, learned from what curators changed
between releases. It mixes them by the graph's *damage*, which follows from its rate of clear faults.
"""

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from pykeen_ate.fusion.advice.findings import FEATURES, Findings
from pykeen_ate.fusion.network import FeatureNetwork

__all__ = ["Calibrator", "depends_on_damage"]

#: What the network reads. Too few edges are opposed to learn from.
_LEARNED = [name for name in FEATURES if name != "is opposed"]
#: So an opposed edge's logit falls by this much, and at least to this level: the reranker takes a denial for support.
_OPPOSED, _MAX_IF_OPPOSED = 4.0, -1.5
#: What the regression for well-kept graphs reads, after the network's logit. Curators' changes are too few for more.
_WELL_KEPT = ("log share", "is named", "anchor's children", "candidate's depth")
_MAX_LOGIT = 8.0
#: A finding counts as a clear fault by how far its probability is on the way from here to 1. Well-kept graphs have few.
_CLEAR = 0.8
#: A graph is wholly damaged if it has so many clear faults for each stated edge.
_DAMAGED = 0.006
#: A small graph may have no clear fault by chance, so so many edges of a damaged one are counted with its own.
_PRIOR_EDGES = 300
#: Curators close only some of the gaps that they would agree to, so for missing links no graph counts as less damaged.
_MIN_DAMAGE_FOR_GAPS = 0.4
_ROWS_PER_CHUNK = 2**16


def depends_on_damage(found: Findings) -> np.ndarray:
    """Mark the findings that are not about a new entity or a term without a parent. Those lack edges in any graph."""
    is_orphan = (found.column("is in the hierarchy") > 0) & (found.column("stated answers") == 0)
    return ~is_orphan & (found.column("anchor is new") == 0) & (found.column("candidate is new") == 0)


def _has_other_genus(found: Findings) -> np.ndarray:
    """Mark each stated parent that the term's text does not name, and that is neither above nor below its genus."""
    agrees = found.column("is named") + found.column("is below the genus") + found.column("is above the genus")
    is_parent = found.is_stated & (found.column("is in the hierarchy") > 0)
    return is_parent & (found.column("anchor has a genus") > 0) & (agrees == 0)


class Calibrator(nn.Module):
    """A small network for damaged graphs, and a logistic regression on top of it for well-kept ones."""

    def __init__(self) -> None:
        super().__init__()
        self.network = FeatureNetwork([*_LEARNED, "has another genus"], hidden_dim=64)
        #: Has one output for edges that are not stated, and one for those that are.
        self.regression = nn.Linear(1 + len(_WELL_KEPT), 2)

    @staticmethod
    def network_inputs(found: Findings) -> torch.Tensor:
        """Give what :attr:`network` reads, shape ``(n, features)``."""
        return torch.as_tensor(np.column_stack([*map(found.column, _LEARNED), _has_other_genus(found)]))

    @staticmethod
    def regression_inputs(found: Findings, logits: np.ndarray) -> np.ndarray:
        """Give what :attr:`regression` reads, from the result of :meth:`logits`."""
        return np.column_stack([logits.clip(-_MAX_LOGIT, _MAX_LOGIT), *map(found.column, _WELL_KEPT)])

    @torch.no_grad()
    def logits(self, found: Findings) -> np.ndarray:
        """Give the log-odds that each edge belongs in a damaged graph, shape ``(n,)``."""
        chunks = self.network_inputs(found).split(_ROWS_PER_CHUNK)
        logits = torch.cat([self.network(chunk.unsqueeze(0))[0] for chunk in chunks]).double().numpy()
        return np.where(found.column("is opposed"), np.minimum(logits - _OPPOSED, _MAX_IF_OPPOSED), logits)

    def damage(self, found: Findings) -> float:
        """Estimate from 0 to 1 how damaged a hierarchy is, from findings for terms with masked parents."""
        doubts = expit(np.where(found.is_stated, -1, 1) * self.logits(found))[~found.is_implied]
        faults = (doubts - _CLEAR).clip(min=0).sum() / (1 - _CLEAR)
        return min(1.0, (faults / _DAMAGED + _PRIOR_EDGES) / (found.is_stated.sum() + _PRIOR_EDGES))

    @torch.no_grad()
    def probabilities(self, found: Findings, damage: np.ndarray) -> np.ndarray:
        """Give the probability that each edge belongs in the graph. That and ``damage`` have shape ``(n,)``."""
        logits = self.logits(found)
        both = self.regression(torch.as_tensor(self.regression_inputs(found, logits)).float()).double().numpy()
        if_well_kept = expit(np.where(found.is_stated, both[:, 1], both[:, 0]))
        damage = np.where(found.is_stated, damage, damage.clip(min=_MIN_DAMAGE_FOR_GAPS))
        return damage * expit(logits) + (1 - damage) * if_well_kept
