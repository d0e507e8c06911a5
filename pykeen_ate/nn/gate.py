"""The learned gate that weighs the evidence for a triple, cross-fitted so that it never scores what it has seen."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm.auto import trange

__all__ = ["CrossFittedGate", "Gate", "fold_of"]

FOLDS = 5


def fold_of(keys: Tensor) -> Tensor:
    """Spread non-negative integer keys over the folds, by a fixed hash."""
    return (keys % 2_147_483_647 * 48_271 % 2_147_483_647 * 69_621 % 2_147_483_647) % FOLDS


class Gate(nn.Module):
    """A linear layer for each relation, plus a small network. It starts at zero and decays towards it."""

    def __init__(self, num_features: int, num_relations: int, hidden_dim: int = 48) -> None:
        super().__init__()
        self._widths = [hidden_dim, num_features + hidden_dim // 2, 1]
        self.first, self.second = nn.Linear(num_features, hidden_dim), nn.Linear(hidden_dim, hidden_dim // 2)
        self.shared = nn.Parameter(torch.zeros(sum(self._widths)))
        self.relations = nn.Parameter(torch.zeros(num_relations, sum(self._widths)))

    def restart(self) -> None:
        """Forget the last fit."""
        self.first.reset_parameters()
        self.second.reset_parameters()
        nn.init.zeros_(self.shared)
        nn.init.zeros_(self.relations)

    def forward(self, features: Tensor, relations: Tensor) -> Tensor:
        """Score standardised features, shape ``(batch, candidates, features)``, under ``(batch,)`` relations."""
        own = self.shared + 0.3 * F.embedding(relations, self.relations)
        shift, weights, bias = own.unsqueeze(1).split(self._widths, dim=2)
        hidden = self.second(self.first(features).add_(shift).relu_()).relu_()
        linear, deep = weights.mT.split([features.shape[2], hidden.shape[2]], dim=1)
        return (features @ linear + hidden @ deep + bias).squeeze(2)


class CrossFittedGate(nn.Module):
    """One :class:`Gate` for each fold, fitted without that fold's examples.

    What was among the examples is scored by the gate of its fold alone, and all else by the mean of the gates. So a
    validation score is as honest as a test score.
    """

    mean: Tensor
    spread: Tensor
    start: Tensor

    def __init__(self, num_features: int, num_relations: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList(Gate(num_features, num_relations) for _ in range(FOLDS))
        for name, value in (("mean", 0.0), ("spread", 1.0), ("start", 0.0)):
            self.register_buffer(name, torch.full((num_features,), value))
        self.requires_grad_(False)  # the caller's training loop must not move it

    def forward(self, features: Tensor, relations: Tensor, folds: Tensor) -> Tensor:
        """Score features of shape ``(batch, candidates, features)``.

        :param folds: shape ``(batch,)``; the fold of a row that was among the examples, or else -1
        """
        standard = (features - self.mean) / self.spread
        scores = torch.stack([gate(standard, relations) for gate in self.gates])
        own = scores[folds, torch.arange(len(folds), device=folds.device)]
        return features @ self.start + torch.where(folds.unsqueeze(1) < 0, scores.mean(dim=0), own)

    def fit(
        self,
        features: Tensor,
        relations: Tensor,
        *,
        mask: Tensor,
        start: Tensor,
        folds: Tensor,
        loss: Callable[[Tensor, Tensor], Tensor],
        epochs: int,
    ) -> None:
        """Fit all gates.

        :param features: shape ``(examples, candidates, features)``
        :param mask: shape ``(examples, candidates)``, ``True`` for the real candidates
        :param start: shape ``(features,)``, the linear rule to start from
        :param folds: shape ``(examples, k)``; an example is kept from the gate of each fold it names
        :param loss: from the scores of some examples, and their positions
        """
        sample = features[:: max(1, len(features) // 4000)][mask[:: max(1, len(features) // 4000)]].float()
        if len(sample) > 1:
            self.mean.copy_(sample.mean(dim=0))
            self.spread.copy_(sample.std(dim=0).clamp_min(0.3))  # a rare flag must not become a huge number
        self.start.copy_(start)
        widths = (mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)).amax(dim=1).clamp_min(1)
        for fold in trange(FOLDS, desc="Gate", unit="fold", delay=2):
            gate: Gate = self.gates[fold]  # type: ignore[assignment]
            gate.restart()
            usable = (folds != fold).all(dim=1).nonzero().squeeze(1)
            batch_size = max(32, min(128, len(usable) // 50))
            gate.requires_grad_(True)
            optimizer = torch.optim.AdamW(gate.parameters(), weight_decay=0.1)
            for epoch in range(epochs if len(usable) else 0):
                batches = _batches_of_like_width(usable, widths, batch_size)
                for step, rows in enumerate(batches):
                    optimizer.param_groups[0]["lr"] = 1e-2 * (1 - (epoch + step / len(batches)) / epochs)
                    width = int(widths[rows].max())
                    batch = features[rows, :width].float()
                    with torch.enable_grad():
                        scores = batch @ self.start + gate((batch - self.mean) / self.spread, relations[rows])
                        optimizer.zero_grad()
                        loss(scores.masked_fill(~mask[rows, :width], -torch.inf), rows).backward()
                    optimizer.step()
            optimizer.zero_grad()
            gate.requires_grad_(False)


def _batches_of_like_width(rows: Tensor, widths: Tensor, batch_size: int) -> list[Tensor]:
    """Shuffle rows into batches, roughly sorted by width so that little of a batch is padding."""
    rows = rows[(widths[rows] * (1 + 0.3 * torch.rand(len(rows), device=rows.device))).argsort()]
    batches = rows.split(batch_size)
    return [batches[position] for position in torch.randperm(len(batches))]
