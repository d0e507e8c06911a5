"""A small graph whose descriptions state its facts, among mentions that state none."""

import itertools
import random

import pandas as pd
import torch
from pykeen.pipeline import pipeline
from torch.utils._python_dispatch import TorchDispatchMode

from pykeen_ate.datasets import TextDataset

NAMES = [
    "".join(parts) + "k" for parts in itertools.product(("ba", "do", "fi", "gu", "lo", "mi", "pa", "tu"), repeat=3)
]
QUIET = {"use_tqdm": False, "random_seed": 0}


def words():
    return [*NAMES, *["a", "kind", "of", "that", "lives", "near", "unlike", "the"]]


def toy_dataset(size=60, *, inverse=False, test_seed=None):
    """With `test_seed`, the test split is replaced by random triples."""
    rng = random.Random(0)
    names, rows, triples = NAMES[:size], [], []
    for name in names:
        parent, neighbour, other = rng.sample([n for n in names if n != name], 3)
        rows.append((name, name, f"a kind of {parent} that lives near {neighbour}, unlike the {other}."))
        triples += [(name, "kind_of", parent), (name, "near", neighbour), (neighbour, "near", name)]
    triples = sorted(set(triples))
    rng.shuffle(triples)
    cut = len(triples) // 6
    splits = [triples[2 * cut :], triples[:cut], triples[cut : 2 * cut]]
    if test_seed is not None:
        rng = random.Random(test_seed)
        splits[2] = [(rng.choice(names), "near", rng.choice(names)) for _ in range(cut)]
    return TextDataset.from_frames(
        *(pd.DataFrame(split, columns=["head", "relation", "tail"]) for split in splits),
        entities=pd.DataFrame(rows, columns=["id", "name", "description"]),
        create_inverse_triples=inverse,
    )


def run(dataset, model, epochs=1, **options):
    """Train with PyKEEN's defaults, or with the given options."""
    return pipeline(dataset=dataset, model=model, epochs=epochs, **{**QUIET, **options})


def all_triples(model):
    entities = torch.arange(model.num_entities)
    return torch.cartesian_prod(entities, torch.arange(model.num_relations), entities)


@torch.no_grad()
def all_scores(model):
    """Shape (entities, relations, entities), through `score_t`."""
    queries = torch.cartesian_prod(torch.arange(model.num_entities), torch.arange(model.num_relations))
    return model.eval().score_t(queries).view(model.num_entities, model.num_relations, -1)


@torch.no_grad()
def assert_scoring_methods_agree(model, *, heads=True, ranks_relations=True):
    """Hold every way of scoring, with slices and subsets, to `score_hrt`."""
    size, relations = model.num_entities, model.num_relations
    expected = model.eval().score_hrt(all_triples(model)).view(size, relations, size)
    h, r, t = all_triples(model)[
        torch.randperm(size * relations * size, generator=torch.Generator().manual_seed(0))[:9]
    ].T
    shared, own = torch.tensor([5, 0, 5, 17]), torch.stack([t, h], dim=1)
    hr, rt, ht = torch.stack([h, r], 1), torch.stack([r, t], 1), torch.stack([h, t], 1)
    checks = [
        (all_scores(model), expected),
        (model.score_t(hr[:1], slice_size=7), expected[h[:1], r[:1]]),
        (model.score_t(hr, tails=shared), expected[h, r][:, shared]),
        (model.score_t(hr, tails=own), expected[h, r].gather(1, own)),
        (model.score_r(ht, relations=torch.tensor([1])), model.score_r(ht)[:, 1:2]),
    ]
    if ranks_relations:  # TextFusion classifies them, and ATE may leave them to its base
        checks.append((model.score_r(ht), expected[h, :, t]))
    if heads:
        checks.append((model.score_h(rt, slice_size=7), expected[:, r, t].T))
        checks.append((model.score_h(rt, heads=own), expected[:, r, t].T.gather(1, own)))
    for actual, wanted in checks:
        torch.testing.assert_close(actual, wanted, rtol=1e-4, atol=2e-4)


class LargestTensor(TorchDispatchMode):
    """Records the size of the largest tensor that an operation goes through."""

    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        # Gathers, scatters, views and `new_zeros` name a tensor without going through it.
        if not any(word in str(function) for word in ("index", "embedding", "detach", "view", "new_")):
            tensors = [x for x in (*args, result) if isinstance(x, torch.Tensor) and not x.is_sparse]
            self.size = max([self.size, *(x.numel() for x in tensors)])
        return result
