"""What :func:`pykeen_ate.load` gives: a run's questions, and the page on which their answers are reviewed."""

import os
from typing import TYPE_CHECKING

from pykeen_ate.curation import BasePredictor

if TYPE_CHECKING:
    from pykeen_ate.review import ReviewServer

__all__ = ["Predictor"]


class Predictor(BasePredictor):
    """Answers questions about a run's graph, from the facts of all its splits. :func:`pykeen_ate.load` gives one.

    Wherever it takes an entity or a relation, it takes an id or a name. No call changes the run on disk, and
    ``copy.copy`` gives a predictor that can be changed without changing this one.
    """

    def review(
        self, decisions: str | os.PathLike[str], *, requests: str | os.PathLike[str] | None = None, port: int = 0
    ) -> "ReviewServer":
        """Serve the review page in the background, at the result's ``url``, until you call its ``close``.

        :param decisions: a TSV or CSV file, which is made if it does not exist
        :param requests: a file of new terms, as for :meth:`place`
        :param port: by default any that is free
        """
        from pykeen_ate.review import ReviewServer  # it needs the extra `review`

        return ReviewServer(self, decisions, requests=requests, port=port)
