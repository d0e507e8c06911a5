"""What each of TextFusion's sources contributes to a triple's score."""

from collections.abc import Callable

import torch
from torch import Tensor

from pykeen_ate.models.fusion.evidence import RANKING_COLUMNS, GraphEvidence, Shortlist
from pykeen_ate.models.fusion.sources import MentionSource
from pykeen_ate.models.protocols import Reasons

__all__ = ["explain_tails"]


def explain_tails(
    evidence: GraphEvidence, gate: Callable[[Shortlist, Tensor], Tensor], triples: Tensor
) -> list[Reasons]:
    """Mute one source at a time, by giving a tail its shortlist's average evidence, and see how far its logit falls.

    :param gate: gives a shortlist's logits, shape ``(batch, candidates)``, from features ``(pairs, features)``
    :param triples: shape ``(batch, 3)``, with the factory's relation ids
    """
    anchors, relations, tails = triples[:, 0], 2 * triples[:, 1], triples[:, 2]
    shortlist = evidence.shortlist(anchors, relations, extra=tails)
    owners, features = shortlist.pairs.owners, shortlist.features
    cells = shortlist.padded(shortlist.pairs.candidates == tails[owners])
    average = (shortlist.padded(features).sum(dim=1) / torch.bincount(owners).unsqueeze(1))[owners]
    whole, lifts = gate(shortlist, features)[cells], {}
    for name in evidence.sources:
        muted = torch.tensor([source == name for source, _ in RANKING_COLUMNS], device=triples.device)
        lifts[name] = whole - gate(shortlist, torch.where(muted, average, features))[cells]
    reasons = [Reasons({name: float(x[row]) for name, x in lifts.items()}, []) for row in range(len(triples))]
    if isinstance(source := evidence.sources.get("mentions"), MentionSource):
        positions, rows, swapped, logits = source.read(anchors, relations, tails)
        for best in logits.argsort(descending=True, stable=True):
            sentence = source.mentions.evidence(int(rows[best]), bool(swapped[best]))
            reasons[int(positions[best])].sentences.append(sentence)
    return reasons
