import gzip

import numpy as np
import pytest

from pykeen_ate.errors import InputError
from pykeen_ate.storage import DECOMPRESSORS
from pykeen_ate.text.resolve import load_vectorizer, make_vectorizer
from pykeen_ate.text.tokens import label_to_name, stem, tokenize
from pykeen_ate.text.vocabulary import PADDING, UNKNOWN, Vocabulary
from pykeen_ate.text.word_vectors import WordVectors, read_word_vectors, train_word_vectors

ROWS = "Forests 1 2\nindian 3 6\nforests 9 9\nwälder 5 0\n"


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("dbr:CentralIndianForests", "Central Indian Forests"),
        ("_has_part", "has part"),
        ("/film/film/genre", "film film genre"),
        ("<http://example.org/onto#HTTPServer>", "HTTP Server"),
        ("https://example.org/wiki/Z%C3%BCrich_See/", "Zürich See"),
        ("GO:0001", "GO:0001"),
    ],
)
def test_labels_are_read_as_words(label, name):
    assert label_to_name(label) == name


def test_tokens():
    assert stem(tokenize("Running_dogs, ÜBER 東京")) == ["run", "dog", ",", "über", "東", "京"]


def test_the_vocabulary_counts_stems_and_keeps_their_usual_spelling():
    vocabulary = Vocabulary.from_texts(["Dogs dogs dog ran"])
    assert (vocabulary.stems[3:], vocabulary.forms[3:], vocabulary.counts[3:]) == (
        ["dog", "ran"],
        ["dogs", "ran"],
        [3, 1],
    )
    assert vocabulary.encode(["a dog", ""], 3).tolist() == [[UNKNOWN, 3, PADDING], [UNKNOWN, PADDING, PADDING]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", ROWS),
        ("word2vec.txt", "4 2\n" + ROWS),
        ("fasttext.vec", "4 2\n" + ROWS.replace("\n", " \n")),
        ("glove.txt.gz", ROWS),
        ("windows.txt", "\ufeff4 2\r\n" + ROWS.replace("\n", "\r\n")),
        ("windows_glove.txt", "\ufeff" + ROWS.replace("\n", "\r\n")),
        ("tabs.txt", ROWS.replace(" ", "\t")),
        ("blank_lines.txt", "\n" + ROWS.replace("\n", "\n\n")),
    ],
)
def test_a_labels_vector_is_the_mean_of_its_known_words(tmp_path, name, content):
    (tmp_path / name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    vectors, known = make_vectorizer(tmp_path / name, []).encode(["CentralIndianForests", "Wälder!", "forest"])
    assert vectors.tolist() == [[2, 4], [5, 0], [0, 0]]
    assert known.tolist() == [True, True, False]


def test_binary_files(tmp_path, caplog):
    from gensim.models.fasttext import FastText, save_facebook_model

    model = FastText([["red", "forest", "oak"]] * 9, vector_size=4, bucket=50, min_count=1, workers=1)
    save_facebook_model(model, str(tmp_path / "fasttext.bin"))
    model.wv.save_word2vec_format(str(tmp_path / "word2vec.bin"), binary=True)
    for name, knows_subwords in (("fasttext.bin", True), ("word2vec.bin", False)):
        vectors, known = read_word_vectors(tmp_path / name, ["oak forests"]).look_up(["oak", "forests"])
        np.testing.assert_allclose(vectors[0], model.wv["oak"], atol=1e-6)
        assert known.tolist() == [True, knows_subwords]
    assert "word2vec.bin has vectors for 1 of the text's 2 words" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no vectors"),
        ("9 2\n" + ROWS, "announces 9 words"),
        (ROWS + "oak 1\n", "line 5"),
        (ROWS + "oak 1,5 2\n", "line 5"),
        (ROWS + "oak nan 2\n", "line 5"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, content, cause):
    (tmp_path / "vectors.txt").write_text(content)
    with pytest.raises(InputError, match=rf"vectors\.txt.*{cause}"):
        read_word_vectors(tmp_path / "vectors.txt")


def test_a_missing_file_is_not_taken_for_a_model_name():
    with pytest.raises(InputError, match="is no file"):
        make_vectorizer("vectors/glove.txt", [])


def test_skipgram_vectors_are_stemmed_counted_cached_and_saved(tmp_path, monkeypatch):
    texts = ["Dogs barked"] * 5 + ["rare"]
    trained = train_word_vectors(texts)
    assert (sorted(trained.words), trained.dim) == (["bark", "dog"], 200)
    assert trained.look_up(["barking", "rare"])[1].tolist() == [True, False]
    monkeypatch.setattr("gensim.models.Word2Vec", None)
    train_word_vectors(texts).save(tmp_path)
    loaded = load_vectorizer(tmp_path)
    assert isinstance(loaded, WordVectors)
    np.testing.assert_array_equal(loaded.encode(["dog"])[0], trained.encode(["dogs"])[0])


@pytest.mark.parametrize("ending", DECOMPRESSORS)
@pytest.mark.parametrize("kind", ["fasttext", "word2vec"])
def test_compressed_binary_files(tmp_path, kind, ending):
    from gensim.models.fasttext import FastText, save_facebook_model

    model = FastText([["red", "forest", "oak"]] * 9, vector_size=4, bucket=50, min_count=1, workers=1)
    plain, packed = tmp_path / "vectors.bin", tmp_path / f"vectors.bin{ending}"
    if kind == "fasttext":
        save_facebook_model(model, str(plain))
    else:
        model.wv.save_word2vec_format(str(plain), binary=True)
    with DECOMPRESSORS[ending](packed, "wb") as file:
        file.write(plain.read_bytes())
    np.testing.assert_allclose(make_vectorizer(packed, []).encode(["oak"])[0][0], model.wv["oak"], atol=1e-6)
    for path in (plain, packed):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match="Cannot read"):
            read_word_vectors(path)
