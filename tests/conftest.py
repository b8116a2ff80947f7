import gc
import resource
import secrets
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import servers
from tfdefect.datasets.demo import write_demo_scenes
from tfdefect.storage.filesystem import open_filesystem

gc.set_threshold(100_000)  # tracing makes millions of objects, and few of them are garbage

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the sample data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_demo_scenes(tmp_path_factory.mktemp("scenes"), train=12, val=4, test=0, size=(128, 96))


@pytest.fixture
def room_for():
    """A block in which the system refuses to let any file grow past that many bytes, as on a full disk."""

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture(scope="session")
def squares_data(tmp_path_factory):
    from tests.support.squares import write_squares_data  # which loads TensorFlow

    return write_squares_data(tmp_path_factory.mktemp("squares"))


@pytest.fixture(scope="session")
def squares_run(tmp_path_factory, squares_data):
    from tests.support.squares import write_squares_run

    return write_squares_run(tmp_path_factory.mktemp("run"), squares_data)


@pytest.fixture(scope="session")
def s3_port():
    if not (servers.WEED and find_spec("s3fs")):
        pytest.skip('needs ".[s3]" and SeaweedFS: `source .ci/environments.sh`, or put `weed` on the PATH')
    with servers.s3_server() as port:
        yield port


@pytest.fixture
def use_s3(monkeypatch):
    """Points this process and its children at a port, with any further variables."""

    def use(port, **changes):
        for name, value in (servers.s3_environment(port) | changes).items():
            monkeypatch.setenv(name, value)
        open_filesystem.cache_clear()

    yield use
    open_filesystem.cache_clear()


@pytest.fixture
def bucket(s3_port, use_s3):
    """The URL of an empty folder on the S3 server."""
    use_s3(s3_port)
    servers.create_bucket("tests")
    return f"s3://tests/{secrets.token_hex(4)}"


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """A cache of its own for each test, and a download address at which nothing can be fetched."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TFDEFECT_CACHE", str(folder))
    monkeypatch.setenv("TFDEFECT_CPLID_URL", (folder / "absent.zip").as_uri())
    return folder
