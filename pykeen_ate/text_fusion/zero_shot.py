"""ZeroShotFusion: the sources that need no training, under the pretrained reranker."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from pykeen.triples import CoreTriplesFactory

from pykeen_ate.datasets import get_context
from pykeen_ate.text_fusion.base import FusionModel

__all__ = ["ZeroShotFusion"]


class ZeroShotFusion(FusionModel):
    """Answers on any graph at once, and trains nothing.

    Its sources count what the graph and its text say: paths, the links of similar entities, and mentions. The
    pretrained reranker scores those counts. It knows a relation by its statistics and never by its id. Use it for a
    first look. :class:`TextFusion` fine-tunes the same reranker, and is more accurate.
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {}

    # `pykeen train` makes its options from these annotations, and accepts only plain ones.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: CoreTriplesFactory,
        text: str | None = None,
        encoder: str | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: str | None = None,
        sources: str | None = None,
        gate: str | None = None,
        resources: Path | None = None,
        **kwargs,
    ) -> None:
        """Take those of :class:`TextFusion`'s options that concern the text, the sources and the pretrained weights."""
        super().__init__(triples_factory=triples_factory, **kwargs)
        self.context = get_context(triples_factory, text=text)
        self._text_options = {"text": text, "encoder": encoder, "encoder_kwargs": encoder_kwargs, "vectors": vectors}
        self._set_up_counting(sources, gate, resources)
        self.is_fitted.fill_(True)
