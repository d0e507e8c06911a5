"""The memory that training takes, and the refusal of a graph for which this machine has too little."""

from pykeen_ate.datasets.size import GraphSize
from pykeen_ate.errors import InputError
from pykeen_ate.memory import MEMORY_VARIABLE, machine_memory

__all__ = ["check_fits", "estimate_memory"]

_LIBRARIES = 6 * 10**8
#: Bytes for each entity, triple and character of text. TextFusion's fit its measured peaks, from 15,000 entities to a
#: million, and the others leave out the tables that those models lack.
_BYTES = {"textfusion": GraphSize(3600, 600, 25), "zeroshotfusion": GraphSize(4000, 500, 20)}
_EMBEDDINGS = GraphSize(3000, 300, 2)
#: TextFusion's examples and caches grow fast at first, and then reach their limits.
_WORKING_BYTES, _MAX_WORKING = GraphSize(20_000, 5000, 0), 24 * 10**8


def _total(rates: GraphSize, size: GraphSize) -> int:
    return sum(rate * count for rate, count in zip(rates, size, strict=True))


def estimate_memory(model: str, size: GraphSize) -> int:
    """Give about the peak bytes of training a model with its preset. Any but the fusion models takes at least that."""
    name = model.lower().replace("-", "").replace("_", "")
    working = min(_MAX_WORKING, _total(_WORKING_BYTES, size)) if name == "textfusion" else 0
    return _LIBRARIES + working + _total(_BYTES.get(name, _EMBEDDINGS), size)


def check_fits(model: str, size: GraphSize) -> None:
    """Refuse a graph on which training a model would run out of memory."""
    needed, present = estimate_memory(model, size), machine_memory()
    if needed > present:
        plain = estimate_memory("FastComplEx", size)
        other = f"train FastComplEx, which reads no text and needs about {plain / 1e9:.0f} GB; " * (plain <= present)
        counts = [f"{count:,} {name}" for name, count in zip(size._fields, size, strict=True) if count]
        raise InputError(
            f"{model} needs about {needed / 1e9:.0f} GB for {', '.join(counts)}, and this machine has "
            f"{present / 1e9:.0f} GB. Use a larger machine; {other}or train on a part of the graph, or with shorter "
            f"descriptions. To try it anyway, set {MEMORY_VARIABLE}={needed // 10**9 + 1}."
        )
