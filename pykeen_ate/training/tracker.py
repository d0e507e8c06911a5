"""Logging an inner training stage to the user's result tracker."""

from collections.abc import Mapping
from typing import Any

from pykeen.trackers import MultiResultTracker, ResultTracker, WANDBResultTracker

__all__ = ["StageTracker"]


class StageTracker(ResultTracker):
    """Logs to another tracker under a stage's name, such as ``base.loss``, and leaves its run open.

    Weights & Biases gets only a stage's last values, since it allows one sequence of steps.

    :param tracker: the user's tracker, or ``None`` to log nothing
    :param name: the prefix of all that is logged
    """

    def __init__(self, tracker: ResultTracker | None, name: str) -> None:
        self.trackers, self.name = _flatten(tracker), name

    def log_params(self, params: Mapping[str, Any], prefix: str | None = None) -> None:
        for tracker in self.trackers:
            tracker.log_params(params, prefix=self._prefixed(prefix))

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None, prefix: str | None = None) -> None:
        for tracker in self.trackers:
            # Weights & Biases drops whatever comes with a lower step than it has seen, as the next stage's epochs do.
            own_step = 0 if isinstance(tracker, WANDBResultTracker) else step
            tracker.log_metrics(metrics, step=own_step, prefix=self._prefixed(prefix))

    def _prefixed(self, prefix: str | None) -> str:
        return f"{self.name}.{prefix}" if prefix else self.name


def _flatten(tracker: ResultTracker | None) -> list[ResultTracker]:
    if isinstance(tracker, MultiResultTracker):
        return [leaf for part in tracker.trackers for leaf in _flatten(part)]
    return [] if tracker is None else [tracker]
