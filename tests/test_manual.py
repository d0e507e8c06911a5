"""Run the manual's commands and Python snippets. The guide to curating has a test of its own."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from pykeen_ate.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALONE = ["README.md", "docs/evaluation.md", "docs/runs.md", "docs/training.md"]
TOGETHER = ["docs/answers.md", "docs/general.md", "docs/mentions.md", "docs/reading.md", "docs/unseen.md"]


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\S*)[^\n]*\n(.*?)^```$", page.read_text(encoding="utf-8"))
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    lines = re.findall(r"(?m)(?:^|^\$ |&& )pykeen-ate (.+)$", text.replace("\\\n", " "))
    lines = [re.sub(r" \[--.*?\]| > .*", "", line) for line in lines]  # without optional parts and redirections
    return [shlex.split(line, comments=True) for line in lines]


def is_from_an_example(code):
    """Say whether one script of examples/ has all of these lines. Those scripts have their own tests."""
    scripts = (path.read_text(encoding="utf-8") for path in (ROOT / "examples").glob("*.py"))
    return any(set(code.splitlines()) <= set(script.splitlines()) for script in scripts)


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Follow a page from top to bottom, in a folder that has a clone's examples, and give all that it prints."""
    for name in ("atlas", "week"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / "examples" / name)
    monkeypatch.chdir(tmp_path)

    def follow(page):
        names, printed = {}, ""
        for language, text in blocks(ROOT / page, "console", "python"):
            if language == "python" and not is_from_an_example(text):
                exec(compile(text, page, "exec"), names)
                printed += capsys.readouterr().out
            for arguments in commands(text):
                if arguments[0] != "review":  # which would wait for a person
                    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                    assert result.exit_code == 0, (arguments, result.stderr)
                    printed += result.stdout
        return printed

    return follow


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses(page):
    for _, text in blocks(page, "shell", "bash", "console"):
        for name, *arguments in commands(text):
            main.commands[name].make_context(name, arguments)


def test_the_readme_links_every_page():
    linked = re.findall(r"\]\(docs/(\w+\.md)", PAGES[0].read_text(encoding="utf-8"))
    assert set(linked) == {page.name for page in PAGES[1:]} - {"index.md"}


@pytest.mark.example
def test_a_researchers_first_hour(follow):
    printed = follow("docs/researching.md")
    with_text, without = map(float, re.findall(r"(?m)^(?:TextFusion|FastComplEx), \D+(\S+)", printed))
    assert with_text > without + 0.3
    assert re.search(r"(?m)^id\t.*\ncornmeal", printed)
    assert "bread made primarily of cornmeal" in printed


@pytest.mark.example
def test_the_summary_is_as_shown(follow):
    assert ("text", follow("docs/data.md")) in blocks(ROOT / "docs/data.md", "text")


@pytest.mark.example
def test_the_pages_on_text_and_answers_run(follow):
    """They share a test, so that the encoder is loaded once and the ontology's text is encoded once."""
    printed = {page: follow(page) for page in TOGETHER}
    assert re.search(r"(?m)^id\t.*\nMUS:0066\tfingerboard", printed["docs/answers.md"])
    assert re.search(r"(?m)^borders\t2\t0\t.*\ncapital of\t22\t22\t", printed["docs/mentions.md"])
    assert "The Danube flows through Bratislava" in Path("found.tsv").read_text(encoding="utf-8")


@pytest.mark.example
@pytest.mark.parametrize("page", ALONE)
def test_a_page_runs(follow, page):
    assert blocks(ROOT / page, "python")
    follow(page)
