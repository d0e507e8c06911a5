import runpy
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from pykeen_ate.datasets import read_text_table

SCRIPT = Path(__file__).parents[2] / "examples" / "data" / "derive_wordnet_text.py"
WORDNET = Path("/usr/share/wordnet")

pytestmark = pytest.mark.skipif(not WORDNET.is_dir(), reason="needs Debian's wordnet-base")


def derive(write, entities):
    for split in ("train", "valid", "test"):
        folder = write(f"graph/{split}.tsv", "a\tis_a\tb\n" if split == "train" else "c\tis_a\td\n").parent
    pd.DataFrame(entities).assign(id=list("abcd")).to_csv(folder / "entities.csv", index=False)
    out = folder.parent / "derived.tsv"
    result = CliRunner().invoke(runpy.run_path(str(SCRIPT))["main"], [str(folder), str(WORDNET), str(out)])
    assert result.exit_code == 0, result.exception
    return read_text_table(out)


def test_training_edges_alone_choose_a_sense(write):
    dog, _, cat, _ = derive(write, {"name": ["dog", "sausage", "cat", "feline"]})
    assert "hot dog" in dog.aliases
    assert dog.description.startswith("a smooth-textured sausage")
    assert (cat.description, cat.aliases) == ("", ())


def test_a_gloss_chooses_a_sense(write):
    gloss = "informal term for a man"
    dog = derive(write, {"name": ["dog", "sausage", "cat", "feline"], "description": [gloss, "", "", ""]})[0]
    assert (dog.description, dog.aliases) == (gloss, ("dog",))
