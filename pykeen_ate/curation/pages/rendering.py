"""The HTML templates that the report, notebooks and the review page share."""

import functools
import itertools
import math
from typing import Any

import jinja2

from pykeen_ate.curation.pages.highlights import highlight, mark_evidence
from pykeen_ate.mentions import Evidence

__all__ = ["render", "templates"]


def render(template: str, **values: Any) -> str:
    """Fill one of the shared templates."""
    return templates().get_template(template).render(**values)


@functools.cache
def templates(*packages: str) -> jinja2.Environment:
    """Give the shared templates, and those of further packages. Every value is escaped."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in (*packages, __package__)])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(pieces=_pieces, highlight=highlight, mark_evidence=mark_evidence)
    environment.filters.update(chance=_chance, thousands="{:,}".format)
    return environment


def _chance(probability: float) -> str:
    """Write a probability as a percentage, which rounding never makes a certainty."""
    if math.isnan(probability):
        return "–"
    percent = round(100 * probability)
    return "<1%" if percent == 0 < probability else ">99%" if percent == 100 and probability < 1 else f"{percent}%"


def _pieces(sentence: Evidence) -> list[tuple[str, str]]:
    """Cut a sentence into its head, its tail and what lies around them, each with its role."""
    spans = {role: span for role, span in (("head", sentence.head), ("tail", sentence.tail)) if span}
    roles = {span: role for role, span in spans.items()}
    cuts = sorted({0, len(sentence.text), *itertools.chain(*spans.values())})
    return [(sentence.text[start:end], roles.get((start, end), "")) for start, end in itertools.pairwise(cuts)]
