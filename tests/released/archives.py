"""What the tests of stored data share. `make.py` and `make_format2.py` wrote the archives, with their answers."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file

import pykeen_ate
from pykeen_ate.evaluation import rank_triples

#: The runs that both archives have, and those that only the archive of format 2 has.
COMMON_RUNS = ["AATE", "ATE", "NLTransE", "FastTransH", "RotatE", "TextFusion", "OwnValidation"]
LATER_RUNS = ["ZeroShotFusion", "Inductive", "Ontology", "Declared", "Thesaurus"]


def stored(*names):
    """List the pairs of a format and a run's name, for the fixture `released` and a test's `name`."""
    return [(version, name) for name in names for version in (1, 2) if version == 2 or name in COMMON_RUNS]


class Archive:
    """One release's stored data, unpacked."""

    def __init__(self, version, folder):
        shutil.unpack_archive(Path(__file__).with_name(f"format{version}.zip"), folder)
        self.version, self.folder = version, folder
        self._predictors = {}

    def __truediv__(self, name):
        return self.folder / name

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

    def load(self, name):
        """Load a run for a test that changes its predictor."""
        return pykeen_ate.load(self / "runs" / name, device="cpu")

    def predictor(self, name):
        """Give a run's predictor, which the tests share."""
        if name not in self._predictors:
            self._predictors[name] = self.load(name)
        return self._predictors[name]

    def json(self, name):
        return json.loads((self / name).read_text(encoding="utf-8"))

    def answers(self, name):
        return load_file(self / f"answers/{name}.safetensors")

    def data(self, name):
        """Give the entities, relations and triples that a run was trained on."""
        if name in LATER_RUNS:
            return self.json(f"answers/{name}.json")
        return self.json("answers/data.json")["labelled" if name == "ATE" else "plain"]


def ranks_of(predictor):
    splits = predictor.graph.splits
    ranks = rank_triples(predictor.model, splits["testing"], [splits["training"], splits["validation"]])
    return torch.tensor(ranks["rank"].to_numpy())


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
