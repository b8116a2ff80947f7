from unittest.mock import Mock

import pytest

from tfdefect.errors import StorageError, UserError
from tfdefect.storage import filesystem
from tfdefect.storage.mirror import Mirror


@pytest.fixture
def mirrors(tmp_path):
    """Those of two machines, for one shared folder."""
    for name in "ab":
        (tmp_path / name).mkdir()
    return [Mirror(tmp_path / name, str(tmp_path / "shared")) for name in "ab"]


def test_a_marker_comes_last_and_an_old_file_goes_only_once_the_new_ones_are_there(mirrors, monkeypatch):
    mirror, upload, uploaded = mirrors[0], filesystem.upload, []
    (mirror.path / "old").touch()
    mirror.push()
    (mirror.path / "old").rename(mirror.path / "new")
    for name in ("marker", ".partial-other"):
        (mirror.path / name).touch()

    def fail_once(source, location):
        uploaded.append(source.name)
        if len(uploaded) == 1:
            raise StorageError
        upload(source, location)

    monkeypatch.setattr(filesystem, "upload", fail_once)
    with pytest.raises(StorageError):
        mirror.push(last=["marker"])
    assert mirror.names() == {"old"}
    mirror.push(last=["marker"])
    mirror.push(last=["marker"])
    assert uploaded == ["new", "new", "marker"]
    assert mirror.names() == {"new", "marker"}


def test_the_later_writer_takes_over_and_the_earlier_one_stops(mirrors):
    earlier, later = mirrors
    for mirror in mirrors:
        mirror.read_owner()
        mirror.claim()
    with pytest.raises(UserError, match="Another process now writes"):
        earlier.claim()
    later.claim()


def test_of_two_that_start_together_only_one_writes(mirrors):
    for mirror in mirrors:
        mirror.read_owner()
    mirrors[0].claim()
    with pytest.raises(UserError, match="Another process now writes"):
        mirrors[1].claim()


def test_a_password_in_an_endpoint_is_not_repeated(monkeypatch):
    def unreachable(scheme):
        raise RuntimeError('Could not connect to the endpoint URL: "http://me:hunter2@127.0.0.1/b"')

    monkeypatch.setattr(filesystem, "open_filesystem", unreachable)
    with pytest.raises(StorageError, match=r'^s3://b/a could not be read: .*"http://127\.0\.0\.1/b"'):
        filesystem.read("s3://b/a")


def test_keys_with_a_doubled_slash_are_listed(monkeypatch):
    """As s3fs reports them. The tests' server would drop the second slash."""
    file = {"name": "b/line//a.jpg", "type": "file", "size": 1, "ETag": '"x"'}
    system = Mock(**{"ls.return_value": [{"name": "b/line/", "type": "directory"}], "find.return_value": {"": file}})
    monkeypatch.setattr(filesystem, "open_filesystem", lambda scheme: system)
    assert filesystem.list_folder("s3://b/line") == ([], {"/a.jpg": (1, "x")})
