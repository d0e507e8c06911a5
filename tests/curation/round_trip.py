"""Accept random rows, apply their KGCL with OAK, and hold the changed file to the graph that the page shows.

`test_round_trip.py` does this on generated ontologies. For real ones: `python -m tests.curation.round_trip FILE...`
"""

import collections
import random
import sys
import tempfile
from pathlib import Path

import networkx as nx

from pykeen_ate.curation.common.proposals import Edge, Proposal
from pykeen_ate.curation.decisions import Decisions, TermGraph, apply_decisions
from pykeen_ate.curation.exports import export
from pykeen_ate.datasets.readers.obo import read_obo
from pykeen_ate.datasets.readers.rdf import read_rdf
from pykeen_ate.errors import InputError
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.proofs import Prover
from pykeen_ate.text.table import TextRecord, TextTable

TEXTS = ['a "wild" one', "5\\6 of it", "ends in \\", "loud ! {odd}", "a|b", "émigré [sic]", "plain"]
FIRST_ID = "ZOO:9000000"


def graph_of(entities, relations, edges, schema):
    entities, relations = TextTable(entities), TextTable(relations)
    triples = [[entities.positions[h], relations.positions[r], entities.positions[t]] for h, r, t in edges]
    logic = Logic(Graph(triples, len(entities), len(relations)), schema, entities.positions, relations.positions)
    return TermGraph(entities, relations, schema, logic)


def read_graph(path):
    stated = read_obo(path, notes=[]) if path.suffix == ".obo" else read_rdf(path, language="en", notes=[])
    stated = stated.completed([])
    edges = stated.splits["training"].to_numpy()
    return graph_of(stated.entities, stated.relations.select(sorted(set(edges[:, 1]))), edges, stated.schema)


def edges_of(graph):
    return set(graph.edges(graph.logic.graph.triples))


def decide(*rows):
    return Decisions({f"line {line}": row for line, row in enumerate(rows, start=2)}, "decisions.tsv")


def random_decisions(graph, chance, size):
    """Accept rows of every kind, with no regard for whether they can be made."""
    terms, stated, prover = list(graph.entities), graph.logic.graph.triples.tolist(), Prover(graph.logic)
    is_a = graph.relations[graph.relations.positions["is_a"]]
    texts = ([f"{chance.choice(TEXTS)} {number}", *chance.choices(TEXTS, k=2)] for number in range(size // 4))
    new = [TextRecord(f"new:{n}", name, text, (f"{n} {alias}",)) for n, (name, text, alias) in enumerate(texts)]

    def records(triple):
        return terms[triple[0]], graph.relations[triple[1]], terms[triple[2]]

    def random_row():
        kind = chance.choice(["add", "add", "remove", "alternative", "merge", "place", "place", "link", "duplicate"])
        triple, other = chance.choice(stated), chance.randrange(len(terms))
        head, relation, tail = records(triple)
        fields = {"decision": "accept", "new_ids": {record.id for record in new}}
        if kind == "add":
            triple = (triple[0], triple[1], other)
            replaces = map(records, prover.made_redundant(triple))
            return Proposal.of("add", *records(triple), replaces=replaces, finding="missing link", **fields)
        if kind == "remove":
            finding = "redundant" if prover.other_proof(tuple(triple)) else "unlikely"
            return Proposal.of("remove", head, relation, tail, finding=finding, **fields)
        if kind == "alternative":
            return Proposal.of("add", head, relation, terms[other], replaces=[records(triple)], finding=kind, **fields)
        if kind == "merge":
            return Proposal.of("merge", head, None, terms[other], **fields)
        if kind == "duplicate":
            return Proposal.of("merge", chance.choice(new), None, head, **fields)
        if kind == "place":
            return Proposal.of("add", chance.choice(new), is_a, chance.choice([head, head, *new[:1]]), **fields)
        return Proposal.of("add", head, relation, chance.choice(new), **fields)

    rows = []
    while len(rows) < size:
        row = random_row()
        try:
            decide(*rows, row)
        except InputError:  # it contradicts an earlier row
            continue
        rows += [row] * (row.head != row.tail and row.edge not in row.replaces)
    return decide(*rows)


def apply_with_oak(path, commands, out):
    """Do what `runoak apply` does."""
    from kgcl_schema.grammar.parser import parse
    from oaklib import get_adapter

    adapter = get_adapter(f"simpleobo:{path}" if path.suffix == ".obo" else str(path))
    for change in parse(commands):
        for step in adapter.expand_changes([change]):
            adapter.apply_patch(step)
    adapter.dump(str(out), syntax="obo" if path.suffix == ".obo" else "turtle")


def naively_changed(edges, changes):
    merged = {x.edge.head: x.edge.tail for x in changes if x.action == "merge"}
    edges = edges - {x.edge for x in changes if x.action == "remove"} | {x.edge for x in changes if x.action == "add"}
    moved = {
        edge: Edge(merged.get(edge.head, edge.head), edge.relation, merged.get(edge.tail, edge.tail)) for edge in edges
    }
    return {new for old, new in moved.items() if new.head != new.tail or old.head == old.tail}


def assert_no_new_cycle_or_orphan(before, after, terms):
    """Compare two sets of edges. The terms are those that remain, the new ones included."""
    old, new = (nx.DiGraph((h, t) for h, r, t in edges if r == "is_a") for edges in (before, after))
    for component in nx.strongly_connected_components(new):
        assert all(old.has_edge(*pair) for pair in new.subgraph(component).edges), component
    known = {id_ for edge in before for id_ in edge[::2]}
    had_parent, has_parent = ({h for h, r, _ in edges if r in {"is_a", "instance_of"}} for edges in (before, after))
    linked = {id_ for edge in after for id_ in edge[::2]}
    assert {x for x in terms if x in had_parent or x in linked - known} <= has_parent


def check_round_trip(path, decisions, folder, apply=apply_with_oak):
    """Assert that the changed file is the page's graph, less what the export names. Count the changes of each kind."""
    graph = read_graph(path)
    page, before = apply_decisions(graph, decisions), edges_of(graph)
    assert edges_of(page.after) == naively_changed(before, page.changes)
    assert_no_new_cycle_or_orphan(before, edges_of(page.after), page.after.entities.positions.keys() - page.merged)

    result = export(page, "kgcl", first_id=FIRST_ID)
    apply(path, result.text, out := folder / f"next{path.suffix}")
    after = read_graph(out)

    def is_named(change):
        start = decisions.note(change.row, f"left out {page.describe(change)}: ")
        return any(note.startswith(start) for note in result.notes)

    made = [change for change in page.changes if not is_named(change)]
    numbered = {record.id: f"ZOO:{9000000 + number}" for number, record in enumerate(page.new_terms)}
    expected = {Edge(numbered.get(h, h), r, numbered.get(t, t)) for h, r, t in naively_changed(before, made)}
    assert edges_of(after) == expected, (edges_of(after) - expected, expected - edges_of(after), result.text)
    assert_no_new_cycle_or_orphan(before, edges_of(after), after.entities.positions)

    def text(records):
        return {id_: (x.name, x.description, {name.casefold() for name in x.names}) for id_, x in records if x.name}

    created = [page.record(change.edge.head) for change in made if change.action == "create"]
    texts = text((numbered.get(x.id, x.id), x) for x in (*graph.entities, *created))
    for gone, _, kept in (change.edge for change in made if change.action == "merge"):
        if page.record(gone).name and page.record(kept).name:
            texts[numbered.get(kept, kept)][2].update(name.casefold() for name in page.record(gone).names)
        if texts.pop(gone, None):
            assert after.schema.entity_ids[gone] == numbered.get(kept, kept)
    # An apostrophe becomes a typographic one, and the export says so.
    assert _plain(text((x.id, x) for x in after.entities)) == _plain(texts)
    return collections.Counter((change.action, change in made) for change in page.changes)


def _plain(texts):
    return {id_: (name, text, {x.replace("’", "'") for x in names}) for id_, (name, text, names) in texts.items()}


if __name__ == "__main__":
    import subprocess

    def runoak(path, commands, out):
        (changes := out.with_name("changes.kgcl")).write_text(commands, encoding="utf-8")
        options = ["--changes-input", changes, "--changes-format", "kgcl", "-o", out]
        subprocess.run(["runoak", "-i", f"simpleobo:{path}", "apply", *options], check=True)

    for path in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            decisions = random_decisions(read_graph(path), random.Random(0), 200)
            counts = check_round_trip(path, decisions, Path(folder), runoak)
        print(
            path.name, {f"{action} {'made' if is_made else 'left out'}": n for (action, is_made), n in counts.items()}
        )
