"""Fit the weights with which `place` and `audit` recognise duplicates, and print them for `proposing/duplicates.py`.

    python examples/benchmarks/fit_duplicates.py DATA

Only the older releases are read, without the synonyms that `ontologies.py` files as requests. Some terms are taken
out and requested as new. Others are requested again: under a synonym that is taken out, or under a name that they
still have, perhaps changed or abbreviated. A request has no definition, or a part of the term's, or WordNet's
(DATA/wordnet30) if the name has one sense there. Each ontology is also judged with weights from the other three.
"""

import collections
import random
import re
from pathlib import Path

import click
import numpy as np
import pandas as pd
from obo_release import Release, take_synonyms
from ontologies import LIKELY, PREFIXES, SYNONYMS
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from pykeen_ate.curation.proposing.duplicates import SHARE_OF_REQUESTS, shares_of, summarize
from pykeen_ate.curation.proposing.likeness import Likeness
from pykeen_ate.datasets import read_text_table
from pykeen_ate.fusion import Text
from pykeen_ate.text.table import TextRecord, TextTable

NEW_TERMS, OTHER_NAMES, SAME_NAMES, FROM_WORDNET = 400, 250, 100, 60
#: How many terms are requested by an abbreviation: old ones, and new ones.
ABBREVIATED = {True: 40, False: 25}
#: The share of a definition's words that stands in for someone else's wording of it.
KEPT_WORDS = 0.6
PENALTY = 1e-4
#: For each name with one sense, its gloss and its other names.
Glossary = dict[str, tuple[str, list[str]]]


def read_glossary(data: Path) -> Glossary:
    """Read WordNet's names that have one sense."""
    senses = collections.defaultdict(list)
    for record in read_text_table(data / "wordnet30" / "entities.tsv.gz"):
        for name in record.names:
            senses[name].append((record.description.split('; "')[0], [x for x in record.names if x != name]))
    return {name: own[0] for name, own in senses.items() if len(own) == 1}


def vary(name: str, rng: random.Random) -> str:
    """Give a name as it is, in the plural, with its last word first, or with a letter missing."""
    *first, last = name.split()
    gap = rng.randrange(len(name))
    return rng.choice(
        [name, name, name, f"{name}s", " ".join([last, *first]), name[:gap] + name[gap + (len(name) > 5) :]]
    )


def abbreviate(name: str, rng: random.Random) -> str:
    """Give a name's initials: all, or all but the last, or with a further letter, or before its last word."""
    words = [word for word in re.findall(r"\w+", name) if word not in ("of", "in", "to", "by", "the")]
    letters, longer = [word[0].upper() for word in words], rng.randrange(len(words))
    with_more = [*letters[: longer + 1], rng.choice(words[longer][1:] or [""]).upper(), *letters[longer + 1 :]]
    shorter = ["".join(letters[:-1]), f"{''.join(letters[:-1])} {words[-1]}"] * (len(words) > 2)
    return rng.choice([*["".join(letters)] * 3, "".join(with_more), *shorter])


def make_requests(release: Release, glossary: Glossary, seed: int) -> tuple[TextTable, TextTable, list[str]]:
    """Give the remaining terms, the requests, and the id of the term that each request duplicates, or nothing."""
    rng = random.Random(seed)
    release, taken = take_synonyms(take_synonyms(release, 0, SYNONYMS)[0], seed, OTHER_NAMES)
    terms, others = release.terms, sorted(set(release.own) - {id_ for id_, _ in taken})
    rng.shuffle(others)
    new, old = others[:NEW_TERMS], others[NEW_TERMS:]
    taken += [(id_, vary(rng.choice([terms[id_].name, *terms[id_].synonyms()]), rng)) for id_ in old[:SAME_NAMES]]

    def define(id_: str, kept: float) -> str:
        own = " ".join(word for word in terms[id_].definition.split() if rng.random() < kept)
        return rng.choice(["", glossary.get(terms[id_].name, (own,))[0]])

    requests = [(terms[id_].name, define(id_, rng.choice([1, 1, KEPT_WORDS])), "") for id_ in new]
    requests += [(name, define(id_, KEPT_WORDS), id_) for id_, name in taken]
    for id_ in [id_ for id_ in old if glossary.get(terms[id_].name, ("", []))[1]][:FROM_WORDNET]:
        gloss, names = glossary[terms[id_].name]
        requests.append((rng.choice(names), gloss, id_))
    for ids, are_old in ((old[SAME_NAMES:], True), (new, False)):
        for id_ in [id_ for id_ in ids if len(terms[id_].name.split()) > 1][: ABBREVIATED[are_old]]:
            requests.append((abbreviate(terms[id_].name, rng), "", id_ * are_old))
    records = []
    for id_, term in terms.items():
        scopes = {text: "exact" if text in term.synonyms("EXACT") else "related" for text in term.synonyms()}
        if id_ not in new:
            records.append(TextRecord(id_, term.name, term.definition, tuple(scopes), alias_scopes=(*scopes.values(),)))
    asked = TextTable(TextRecord(f"new:{n}", name, text) for n, (name, text, _) in enumerate(requests))
    return TextTable(records), asked, [answer for *_, answer in requests]


def describe(name: str, release: Release, glossary: Glossary, *, with_vectors: bool) -> pd.DataFrame:
    """Give a row for each request and candidate, with the columns that the weights apply to."""
    terms, requests, answers = make_requests(release, glossary, seed=1)
    text = (Text.read(terms) if with_vectors else Text(terms)).extended(requests)
    likeness = Likeness(text)
    pairs = likeness.shortlist(np.arange(len(terms), len(text.entities)))
    pairs = pairs[pairs[:, 1] < len(terms)]
    own = [answers[request - len(terms)] for request in pairs[:, 0]]
    index = {
        "ontology": name,
        "request": [f"{name} {request}" for request in pairs[:, 0]],
        "is_duplicate": [bool(answer) for answer in own],
        "is_right": [terms[term].id == answer for term, answer in zip(pairs[:, 1], own, strict=True)],
    }
    return likeness.describe(pairs)[0].assign(**index).set_index(list(index))


def fit(rows: pd.DataFrame) -> pd.DataFrame:
    """Learn which candidate a duplicate is, and then whether a request is one, at the share that `place` assumes."""
    labels = rows.index.to_frame(index=False)
    owners, is_right = pd.factorize(labels["request"])[0], labels["is_right"].to_numpy()
    is_found = np.bincount(owners, is_right)[owners] > 0

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        shares, right = shares_of(rows.to_numpy()[is_found] @ weights, owners[is_found]), is_right[is_found]
        gradient = (shares - right) @ rows.to_numpy()[is_found] / right.sum()
        return PENALTY * weights @ weights - np.log(shares[right]).mean(), gradient + 2 * PENALTY * weights

    which = pd.Series(minimize(loss, np.zeros(rows.shape[1]), jac=True).x, rows.columns)
    summary = summarize(rows, owners, shares_of((rows @ which).to_numpy(), owners))
    is_duplicate = labels["is_duplicate"].groupby(owners).first()
    shares = np.where(
        is_duplicate, SHARE_OF_REQUESTS / is_duplicate.sum(), (1 - SHARE_OF_REQUESTS) / (~is_duplicate).sum()
    )
    model = LogisticRegression(C=1 / (2 * PENALTY), fit_intercept=False, max_iter=1000).fit(
        summary, is_duplicate, shares
    )
    return pd.DataFrame(
        {"which": which, "whether": pd.Series(model.coef_[0], summary.columns)}, summary.columns
    ).fillna(0)


def judge(rows: pd.DataFrame, weights: pd.DataFrame) -> str:
    """Say how often the first candidate is right, and how often it is called likely."""
    labels = rows.index.to_frame(index=False)
    owners = pd.factorize(labels["request"])[0]
    shares = shares_of((rows @ weights["which"][rows.columns]).to_numpy(), owners)
    labels["probability"] = shares * expit(summarize(rows, owners, shares) @ weights["whether"]).to_numpy()[owners]
    first = labels.sort_values("probability").groupby("request").tail(1)
    duplicates, new = first[first["is_duplicate"]], first[~first["is_duplicate"]]
    found, false = duplicates["is_right"] & (duplicates["probability"] >= LIKELY), new["probability"] >= LIKELY
    return (
        f"first {duplicates['is_right'].mean():.2f}, and likely {found.mean():.2f}; new but likely {false.mean():.2f}"
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    """Print each ontology's figures, and then the weights."""
    releases = {name: Release.read(min(data.glob(f"releases/{name}_*.obo.gz")), x) for name, x in PREFIXES.items()}
    glossary, weights = read_glossary(data), []
    for with_vectors in (True, False):
        rows = pd.concat([describe(*item, glossary, with_vectors=with_vectors) for item in releases.items()])
        for name in releases:
            is_own = rows.index.get_level_values("ontology") == name
            print(f"{name}, {'with' if with_vectors else 'without'} vectors: {judge(rows[is_own], fit(rows[~is_own]))}")
        weights.append(fit(rows).round(2) + 0.0)
    for column, own in pd.concat(weights, axis=1).iterrows():
        print(f'    "{column}": {tuple(own.tolist())},')


if __name__ == "__main__":
    main()
