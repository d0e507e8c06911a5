"""Run the commands of the guide to curating, and check what it says of them."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from pykeen_ate.cli import main

ROOT = Path(__file__).parents[1]


@pytest.mark.example
def test_a_curators_week(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/week", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for line in re.findall(r"(?m)^\$ (.+)$", (ROOT / "docs/curating.md").read_text(encoding="utf-8")):
        command, _, file = line.partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "cat":
            output = b"".join(Path(name).read_bytes() for name in arguments)
        else:  # in this process, which spares a dozen imports of PyTorch
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert (program, result.exit_code) == ("pykeen-ate", 0), (line, result.stderr)
            output = result.stdout_bytes
        if file:
            Path(file).write_bytes(output)

    def rows(name):
        table = pd.read_csv(tmp_path / f"{name}.tsv", sep="\t").fillna("")
        return list(table[["action", "head_name", "relation", "tail_name"]].itertuples(index=False, name=None))

    assert rows("placed")[0] == ("add", "baritone saxophone", "is_a", "saxophone")
    assert ("merge", "kettle drum", "", "timpani") in rows("placed")
    assert ("add", "bass clarinet", "is_a", "clarinet") in rows("suggestions")[:5]
    assert ("remove", "tenor saxophone", "is_a", "trumpet") in rows("audit")[:3]
    assert ("remove", "grand piano", "is_a", "string instrument") in rows("audit")
    assert set(rows("decisions")).isdisjoint(rows("remaining") + rows("next_week"))
    assert "new:" not in (tmp_path / "next_week.tsv").read_text(encoding="utf-8")
    assert "create edge MUS:0100" in (tmp_path / "changes.kgcl").read_text(encoding="utf-8")
    assert "baritone saxophone" in (tmp_path / "changed.tsv").read_text(encoding="utf-8")
