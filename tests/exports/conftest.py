import pytest

from tests.exports.squares import write_squares_data, write_squares_run


@pytest.fixture(scope="session")
def squares_data(tmp_path_factory):
    return write_squares_data(tmp_path_factory.mktemp("squares"))


@pytest.fixture(scope="session")
def squares_run(tmp_path_factory, squares_data):
    return write_squares_run(tmp_path_factory.mktemp("run"), squares_data)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TFDEFECT_CACHE", str(folder))
    return folder
