import http.server
import runpy
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from pykeen_ate.datasets import TextDataset, WN18RRText, named
from pykeen_ate.datasets.download import git_blob_hash
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord

FILES = {
    "train.tsv": b"00000001\t_hypernym\t00000002\r\n00000002\t_hypernym\t00000003\r\n",
    "dev.tsv": b"00000001\t_hypernym\t00000003\n",
    "test.tsv": b"00000003\t_hypernym\t00000001\n",
    "entity2text.txt": b'00000001\tdog, a pet, loyal; "good dog"\n00000002\tcanine, a carnivore\n00000009\tx, y\n',
    "relation2text.txt": b"_hypernym\tkind of\n",
}


@pytest.fixture
def server(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            name = self.path.removeprefix("/WN18RR/")
            self.send_response(200 if server.files[name] else 404)
            self.send_header("Content-Length", str(len(FILES[name])))
            self.end_headers()
            self.wfile.write(server.files[name])

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = dict(FILES), []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(named.KGBertDataset, "base_url", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(WN18RRText, "files", {name: git_blob_hash(content) for name, content in FILES.items()})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_hash_is_that_of_git():
    assert git_blob_hash(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_files_are_downloaded_once_and_mended(server, tmp_path):
    dataset = WN18RRText(cache_root=tmp_path)
    assert dataset.entities[0] == TextRecord("00000001", "dog", 'a pet, loyal; "good dog"')
    assert dataset.relations[0].name == "kind of"
    assert dataset.num_entities == 3
    (tmp_path / "wn18rrtext" / "dev.tsv").write_text("damaged")
    assert WN18RRText(cache_root=tmp_path) == dataset
    assert server.requests[len(FILES) :] == ["/WN18RR/dev.tsv"]


@pytest.mark.parametrize(
    ("served", "message"),
    [(FILES["train.tsv"][:9], "cut off"), (FILES["train.tsv"].upper(), "not the expected file"), (b"", "404")],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(server, tmp_path, served, message):
    server.files["train.tsv"] = served
    with pytest.raises(InputError, match=message):
        WN18RRText(cache_root=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    server.files = FILES
    assert WN18RRText(cache_root=tmp_path).training.num_triples == 2


@pytest.mark.skipif(not Path("/usr/share/wordnet").is_dir(), reason="needs Debian's wordnet-base")
def test_the_benchmarks_folder_is_filled_whole_or_not_at_all(server, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(scripts := Path(__file__).parents[2] / "examples" / "data")
    main = runpy.run_path(str(scripts / "download_benchmarks.py"))["main"]
    arguments = [str(tmp_path), "WN18RR", "--wordnet", "/usr/share/wordnet"]
    server.files["test.tsv"] = b""
    assert "404" in CliRunner().invoke(main, arguments).stderr
    assert not list(tmp_path.iterdir())
    server.files = FILES
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert list(tmp_path.iterdir()) == [tmp_path / "wn18rr"]
    assert (tmp_path / "wn18rr" / "entities.tsv").is_file()
    assert TextDataset.from_path(tmp_path / "wn18rr").entities[0].name == "dog"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"entity2text.txt": "a\tParis,\xa0Texas\n"}, TextRecord("a", "Paris, Texas")),
        (
            {"entity2text.txt": "a\tParis\n", "entity2textlong.txt": 'a\t"The \\"city\\".\\nOld."@en\n'},
            TextRecord("a", "Paris", 'The "city". Old.'),
        ),
        (
            {"entity2text.txt": "a\tA city.\n", "entity2text_capital.txt": "a\tParis\n"},
            TextRecord("a", "Paris", "A city."),
        ),
    ],
)
def test_the_layouts_of_text(write, files, expected):
    for name, content in (files | {"entities.txt": "a\nb\n", "relations.txt": "r\n"}).items():
        write(name, content)
    folder = write("train.tsv", "a\tr\tb\nb\tr\ta\na\tr\ta\n").parent
    assert TextDataset.from_path(folder).entities[0] == expected


def test_a_line_of_text_without_a_tab_is_reported(write):
    write("entity2text.txt", "a\tParis\n\nb Rome\n")
    folder = write("train.tsv", "a\tr\tb\nb\tr\ta\na\tr\ta\n").parent
    assert "skipped 1 line(s) that lack an id, a tab or a text, from line 3" in TextDataset.from_path(folder).describe()
