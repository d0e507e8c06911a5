"""Merges as exact matches in the Simple Standard for Sharing Ontological Mappings."""

import io
import json
import re
import urllib.parse
import uuid

import pandas as pd

from pykeen_ate.curation.common.identifiers import is_provisional, is_url, prefix_url, split_curie
from pykeen_ate.curation.common.proposals import MERGE
from pykeen_ate.curation.common.tables import export_table
from pykeen_ate.curation.decisions.draft import Change
from pykeen_ate.curation.exports.patch import InexpressibleError, Patch

__all__ = ["write_sssom"]

_COLUMNS = ["subject_id", "subject_label", "predicate_id", "object_id", "object_label", "mapping_justification"]
_BUILT_IN = {"semapv": "https://w3id.org/semapv/vocab/", "skos": "http://www.w3.org/2004/02/skos/core#"}
_PLACEHOLDER = "https://example.org/{}/"


def write_sssom(patch: Patch) -> str:
    """Give the metadata as commented YAML, and then a row for each merge, from the duplicate to what remains."""
    prefixes = dict(_BUILT_IN)

    def curie(id_: str) -> str:
        id_ = patch.schema.iris.get(id_, id_)
        if is_url(id_):
            local = re.split("[/#]", id_)[-1]
            start = id_.removesuffix(local)
            prefix = next((name for name, url in prefixes.items() if url == start), f"ns{len(prefixes) - 1}")
        elif parts := split_curie(id_):
            prefix, local = parts
            start = prefix_url(id_, patch.schema) or _PLACEHOLDER.format(prefix)
        else:
            prefix, local, start = "local", urllib.parse.quote(id_, safe=""), _PLACEHOLDER.format("local")
        if prefix not in prefixes and start == _PLACEHOLDER.format(prefix) and not is_provisional(id_):
            patch.remark(f"the IRI of {id_!r} is unknown, so curie_map has a placeholder for {prefix!r}.")
        prefixes.setdefault(prefix, start)
        return f"{prefix}:{local}"

    outcome = patch.restrict(_check)
    pairs = [map(outcome.record, pair) for pair in outcome.merged.items()]
    rows = [
        (curie(gone.id), gone.label, "skos:exactMatch", curie(kept.id), kept.label, "semapv:ManualMappingCuration")
        for gone, kept in pairs
    ]
    table = io.StringIO()
    export_table(pd.DataFrame(rows, columns=_COLUMNS), table)
    # A string in JSON is one in YAML too.
    metadata = [
        "curie_map:",
        *(f"  {json.dumps(prefix)}: {json.dumps(url)}" for prefix, url in sorted(prefixes.items())),
        f"mapping_set_id: https://w3id.org/sssom/mappings/{uuid.uuid5(uuid.NAMESPACE_URL, table.getvalue())}",
        "license: https://w3id.org/sssom/license/unspecified",
    ]
    return "".join(f"#{line}\n" for line in metadata) + table.getvalue()


def _check(change: Change) -> None:
    if change.action != MERGE:
        raise InexpressibleError("SSSOM holds merges only.")
