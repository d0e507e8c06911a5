import io
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import pykeen_ate
from pykeen_ate.cli import main

COLOURS = ["red", "green", "blue", "yellow"]


def call(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def table(*arguments):
    result = call(*arguments)
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), sep="\t", dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    facts = [f"t{n}\tcolour\t{COLOURS[n % 4]}" for n in range(40)]
    lies = [f"t{n}\tcolour\t{COLOURS[(n + 1) % 4]}" for n in range(40)]
    (folder / "train.tsv").write_text("\n".join(facts[:24] + [f"t{n}\tlike\tt{(n + 4) % 40}" for n in range(40)]))
    for name, rows in (("valid", range(24, 32)), ("test", range(32, 40))):
        (folder / f"{name}.tsv").write_text("".join(f"{facts[n]}\t1\n{lies[n]}\t-1\n" for n in rows))
    names = ["=1+1", *(f"toy{n}" for n in range(1, 40))]
    entities = [f"t{n}\t{name}\ta toy painted {COLOURS[n % 4]}" for n, name in enumerate(names)]
    colours = [f"{colour}\t{colour}\ta colour" for colour in COLOURS]
    (folder / "entities.tsv").write_text("\n".join(["id\tname\tdescription", *entities, *colours]))
    return folder


@pytest.fixture(scope="module")
def training(data, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "run"
    return run, call("train", data, "--out", run, "--encoder", "skipgram", "--epochs", 1, "--device", "cpu")


@pytest.fixture
def run(training):
    return training[0]


def test_help_imports_nothing_heavy():
    script = "import sys; from pykeen_ate.cli import main; main(['train', '--help'], standalone_mode=False); "
    script += "sys.exit(bool({'torch', 'numpy', 'pandas', 'pykeen'} & sys.modules.keys()))"
    assert "--corpus" in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.decode()


def test_train_prints_what_it_read_and_its_results(training):
    run, result = training
    assert result.exit_code == 0, result.output
    for expected in (
        "44 entities",
        "37.5% in names",
        "with text and graph features",
        "embeddings alone",
        "for each relation",
        "predicted",
    ):
        assert expected in result.stdout
    assert "pykeen." not in result.stderr
    assert list(run.parent.iterdir()) == [run]


def test_an_interrupted_training_resumes(data, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    command = "train", data, "--out", tmp_path / "run", "--model", "FastComplEx", "--epochs", 1
    with monkeypatch.context() as patch:
        patch.setattr("pykeen_ate.api.save", interrupt)
        assert "same command" in call(*command).stderr
    assert [path.name for path in tmp_path.iterdir()] == [".run.resume"]
    monkeypatch.setattr("pykeen_ate.training.AdagradAdam.step", interrupt)  # nothing is left to train
    assert call(*command).exit_code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_predict_writes_a_safe_table(run, tmp_path):
    (tmp_path / "new.csv").write_text("id,name,description\nnew,ball,a toy painted red\n")
    query = "--tail", "red", "--relation", "colour", "--top", 99, "--new-entities", tmp_path / "new.csv"
    names = table("predict", run, *query, "--include-known").set_index("id")["name"]
    assert (len(names), names["t0"], names["new"]) == (45, "'=1+1", "ball")
    assert "t0" not in table("predict", run, *query)["id"].tolist()


def test_classify_gives_a_row_for_each_row(run, data):
    verdicts = table("classify", run, data / "test.tsv")
    assert verdicts["head"].tolist() == [f"t{n}" for n in range(32, 40) for _ in range(2)]
    assert set(verdicts["prediction"]) == {"1", "-1"}


def test_classify_takes_a_partly_labelled_file_and_names_a_bad_line(run, tmp_path):
    (path := tmp_path / "check.csv").write_text("head,relation,tail,label\nt32,colour,red,yes\n\nt33,colour,red,\n")
    assert table("classify", run, path)["label"].tolist() == ["1", ""]
    assert "on 1 labelled row" in call("classify", run, path).stderr
    path.write_text(path.read_text().replace("t33", "t99"))
    assert "check.csv, line 4: There is no entity 't99'" in call("classify", run, path).stderr


def test_suggest_explain_and_report(run, tmp_path):
    assert table("suggest", run, "--relation", "colour", "--top", 3)["relation"].tolist() == ["colour"] * 3
    assert "a toy painted red" in table("explain", run, "toy32", "colour", "red")["text"].tolist()
    assert call("report", run, "--out", tmp_path / "page.html", "--top", 2).exit_code == 0
    assert (tmp_path / "page.html").read_text().count("<article") == 2 + 2  # suggestions and findings


@pytest.mark.parametrize(
    "command",
    [
        "predict {run} --head t1 --relation like",
        "classify {run} {data}/test.tsv",
        "suggest {run} --top 3",
        "place {run} {tmp}/requests.csv",
        "audit {run} --top 3",
        "explain {run} t32 colour red",
        "export {run} {tmp}/decisions.csv --format kgcl",
    ],
    ids=lambda command: command.split()[0],
)
def test_out_gets_what_would_be_printed(command, run, data, tmp_path):
    (tmp_path / "requests.csv").write_text("name,definition\ntoupie à fil,a toy painted red\n", encoding="utf-8")
    (tmp_path / "decisions.csv").write_text("head,relation,tail,decision\nt1,like,t2,accept\n")
    words, file = [word.format(run=run, data=data, tmp=tmp_path) for word in command.split()], tmp_path / "new/out.txt"
    result = call(*words, "--out", file)
    assert (result.exit_code, result.stdout) == (0, "")
    assert file.read_bytes() == call(*words).stdout_bytes != b""


def test_out_writes_csv_by_its_ending_and_replaces_a_file_only_when_asked(run, tmp_path):
    question, file = ("predict", run, "--head", "t1", "--relation", "like"), tmp_path / "answers.CSV"
    file.write_text("decided by hand")
    assert call("predict", run, "--head", "gren", "--relation", "like", "--out", file, "--overwrite").exit_code == 1
    assert file.read_text() == "decided by hand"
    assert call(*question, "--out", file, "--overwrite").exit_code == 0
    pd.testing.assert_frame_equal(pd.read_csv(file, dtype=str, keep_default_na=False), table(*question))


def test_update_writes_its_table_to_a_file(run, data, tmp_path):
    result = call("update", run, data, "--out", tmp_path / "next", "--table", tmp_path / "changes.tsv")
    assert (result.exit_code, result.stdout) == (0, "")
    assert (tmp_path / "changes.tsv").read_text().startswith("change\tid\t")


def test_the_python_call_refuses_a_device_without_float64(data):
    with pytest.raises(ValueError, match="no float64"):
        pykeen_ate.train(data, "FastTransE", device="mps")


def test_mentions_builds_an_index(data, tmp_path):
    (tmp_path / "corpus.txt").write_text("We all know that toy1 is green. Nobody has seen toy2.")
    coverage = table("mentions", data, tmp_path / "corpus.txt", "--out", tmp_path / "index", "--workers", 1)
    assert coverage.set_index("relation")["covered"].to_dict() == {"colour": "1", "like": "0"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train {data} --out {run}", "already holds a run"),
        ("train {data} --out {data} --overwrite", "not a run"),
        ("train {data} --out {data}/train.tsv/run", "Cannot write"),
        ("train {data} --out {new} --model Fusion", "no model 'Fusion'"),
        ("train {data} --out {new} --model NLTransE --base TransE", "NLTransE has no base"),
        ("train {data} --out {new} --model FastTransE --encoder skipgram", "reads no text"),
        ("train {data} --out {new} --model NLTransE --corpus {data}", "reads no corpus"),
        ("train {data} --out {new} --device abacus", "no device"),
        ("train {data} --out {new} --device mps", "no float64"),
        ("suggest {run} --device mps:0", "no float64"),
        ("suggest {run} --out {data}/train.tsv", "exists already"),
        ("suggest {run} --out {data} --overwrite", "not a plain file"),
        ("suggest {run} --out {new}.xlsx", "writes plain text"),
        ("classify {run} {data}/test.tsv --out {data}/test.tsv --overwrite", "also read by this command"),
        ("suggest {run} --decisions {data}/test.tsv --out {data}/./test.tsv --overwrite", "also read by this command"),
        ("mentions {data} {data}/test.tsv --out {new} --table {data}/train.tsv", "exists already"),
        ("train {data} --out {new} --epochs 0", "--epochs"),
        ("train {data} --out {new} --epoch 1", "No such option"),
        ("train {new} --out {new}", "neither a file"),
        ("predict {run} --relation colour", "either --head or --tail"),
        ("predict {run} --head gren --relation colour", "Did you mean 'green'"),
        ("predict {new} --head red --relation colour", "does not exist"),
        ("classify {run} {new}", "new"),
        ("report {run} --out {data}/train.tsv", "exists already"),
        ("--verbose", "No such option"),
    ],
)
def test_a_mistake_gives_one_line(command, message, data, run, tmp_path, monkeypatch):
    monkeypatch.setattr("pykeen_ate.api.train", None)
    assert pykeen_ate.train is None
    result = call(*(word.format(data=data, run=run, new=tmp_path / "new") for word in command.split()))
    assert result.exit_code != 0
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_usage_errors_say_what_was_probably_meant(run, data):
    assert "--entities" in call("train", data / "train.tsv", data / "entities.tsv", "--out", run).stderr


def test_predict_names_the_known_answers_that_it_leaves_out(run):
    assert "1 known answer(s): green" in call("predict", run, "--head", "t1", "--relation", "colour").stderr
