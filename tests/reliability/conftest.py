import resource
from contextlib import contextmanager

import pytest

from tfdefect.datasets.demo import write_demo_scenes
from tfdefect.startup import start_tensorflow

start_tensorflow()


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
