import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """A cache of its own for each test, and a download address at which nothing can be fetched."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TFDEFECT_CACHE", str(folder))
    monkeypatch.setenv("TFDEFECT_CPLID_URL", (folder / "absent.zip").as_uri())
    return folder
