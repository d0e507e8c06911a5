"""Narrowing a queue by relation, branch and probability."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

from pykeen_ate.curation.common.proposals import Proposal
from pykeen_ate.errors import InputError
from pykeen_ate.review.session import Session

__all__ = ["Filters"]


@dataclasses.dataclass(frozen=True)
class Filters:
    """What was typed or chosen. An empty one lets everything through."""

    #: A relation's id.
    relation: str = ""
    #: A term's id or name. One of a proposal's two terms must lie at or below it.
    under: str = ""
    #: The least probability, in percent.
    least: str = ""
    #: A kind of proposal, such as ``duplicate``.
    finding: str = ""

    @classmethod
    def read(cls, values: Mapping[str, str]) -> Self:
        """Take them from a form or an address."""
        return cls(**{field.name: values.get(field.name, "").strip() for field in dataclasses.fields(cls)})

    @property
    def arguments(self) -> dict[str, str]:
        """Those that are set."""
        return {name: value for name, value in vars(self).items() if value}

    def apply(self, rows: Sequence[Proposal], session: Session) -> Sequence[Proposal]:
        """Keep the rows that pass."""
        if self.relation:
            rows = [row for row in rows if row.relation == self.relation]
        if self.finding:
            rows = [row for row in rows if row.finding == self.finding]
        if self.under:
            branch = session.branch(self.under)
            rows = [row for row in rows if row.head in branch or row.tail in branch]
        if self.least:
            if not self.least.isdecimal() or len(self.least) > len("100"):
                raise InputError(f"The least probability is a whole number of percent, and {self.least!r} is not.")
            rows = [row for row in rows if 100 * row.probability >= int(self.least) - 0.5]  # as it is shown, rounded
        return rows
