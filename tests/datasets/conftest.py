import pytest

from pykeen_ate.datasets import TextDataset, WordNetSample


@pytest.fixture
def write(tmp_path):
    """Write text as UTF-8, or bytes, without translating line ends."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def facts():
    """Give the labelled triples of a factory, or of all splits of a dataset."""

    def facts(source):
        factories = source.factory_dict.values() if hasattr(source, "factory_dict") else [source]
        return {tuple(triple) for factory in factories for triple in factory.triples.tolist()}

    return facts


@pytest.fixture(scope="session")
def sample():
    return WordNetSample()


@pytest.fixture
def folder(write):
    """A graph whose ids pandas would read as numbers or as missing."""
    write("graph/train.tsv", "007\tknows\tNA\nNA\tknows\tnull\nnull\tknows_inverse\t007\n007\tknows\t007\n")
    write("graph/valid.tsv", "NA\tknows\t007\t1\nNA\tknows\tNA\t-1\nNA\tknows\t007\t1\n")
    write("graph/test.tsv", "new\tknows\t007\t1\nnull\tknows\tfalse\t-1\n")
    write("graph/relations.tsv", "id\tname\nknows\tis acquainted with\n")
    entities = "id\tname\tdescription\n007\tBond\ta spy\nNA\tsodium\ta metal\nnull\tzero\t\nlonely\thermit\t\n"
    return write("graph/entities.tsv", entities).parent


@pytest.fixture
def dataset(folder):
    return TextDataset.from_path(folder)
