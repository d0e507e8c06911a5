import zipfile
from pathlib import Path

import pytest

from pykeen_ate.errors import InputError
from pykeen_ate.text.lexicon import Lexicon

PARTS = ("noun", "verb", "adj", "adv")
# Each line is padded to 100 bytes, since synsets refer to each other by byte offset.
SYNSETS = [
    "00000000 03 n 02 tree 0 woody_plant 0 001 ~ 00000100 n 0000 | a tall plant",
    "00000100 03 n 01 oak 0 001 ~ 00000200 n 0000 | a tree with acorns",
    "00000200 03 n 01 holm 0 000 | an evergreen oak",
]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "wordnet"
    folder.mkdir()
    for part in PARTS:
        for name in (f"data.{part}", f"index.{part}", f"{part}.exc"):
            (folder / name).touch()
    (folder / "data.noun").write_bytes("".join(line.ljust(99) + "\n" for line in SYNSETS).encode())
    offsets = {"holm": 200, "oak": 100, "tree": 0, "woody_plant": 0}
    (folder / "index.noun").write_text("".join(f"{word} n 1 0 1 0 {offset:08d}\n" for word, offset in offsets.items()))
    return folder


def test_synonyms_and_levels_of_hyponyms(folder):
    lexicon = Lexicon(folder)
    assert lexicon.related("trees", depth=0) == {"tree", "woody plant"}
    assert lexicon.related("tree") == {"tree", "woody plant", "oak"}
    assert "holm" in lexicon.related("tree", depth=2)
    assert lexicon.related("p19") == set()


def test_a_zip_file_reads_like_its_folder(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "wordnet.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, Path("wordnet", path.name))
    assert Lexicon(tmp_path / "wordnet.zip").related("tree") == {"tree", "woody plant", "oak"}


def test_a_missing_wordnet_says_how_to_get_it(tmp_path):
    with pytest.raises(InputError, match="apt install wordnet-base"):
        Lexicon(tmp_path)
