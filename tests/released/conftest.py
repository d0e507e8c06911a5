import functools

import pytest

from tests.released.archives import Archive


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    return functools.cache(lambda version: Archive(version, tmp_path_factory.mktemp(f"format{version}")))


@pytest.fixture
def released(version, unpack):
    """The archive of the test's `version`, in which nothing that the test does may change a file."""
    archive = unpack(version)
    before = archive.contents()
    yield archive
    assert archive.contents() == before
