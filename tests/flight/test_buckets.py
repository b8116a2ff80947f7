"""`predict` without Ray, on a real S3 server."""

import gc
import logging
import tempfile

import pytest

import tfdefect
from tests.support import servers
from tests.support.flights import (
    BROKEN,
    assert_same_tables,
    counting_predictor,
    numbered_flight,
    save,
    season,
    statuses,
)
from tests.support.painted import predictor
from tests.support.servers import download_folder, upload_folder
from tfdefect.cli.main import main
from tfdefect.errors import StorageError, UserError
from tfdefect.flight import journal
from tfdefect.flight.inputs import list_sources
from tfdefect.storage import filesystem


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_job_from_bucket_to_bucket_writes_what_a_local_one_does(bucket, tmp_path, s3_port, use_s3, monkeypatch):
    photos = upload_folder(season(tmp_path / "photos"), f"{bucket}/photos")
    predictor().predict(tmp_path / "photos", tmp_path / "local", annotate=True)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with servers.s3_proxy(s3_port, fail_one_in=20) as port:
        use_s3(port)
        inspection = predictor().predict(photos, f"{bucket}/out", annotate=True)
    use_s3(s3_port)
    assert_same_tables(download_folder(f"{bucket}/out", tmp_path / "remote"), tmp_path / "local")
    assert files(tmp_path / "remote") == files(tmp_path / "local")
    assert inspection[0].path == f"{photos}/line 1/00.png"
    assert inspection.picture(1).size == (96, 64)
    gc.collect()
    assert list((tmp_path / "temporary").iterdir()) == []


def test_another_machine_does_only_what_is_left(bucket, tmp_path, monkeypatch):
    photos = upload_folder(numbered_flight(tmp_path / "photos", 8), bucket)
    with pytest.raises(KeyboardInterrupt):
        counting_predictor(stop_after=5)[0].predict(photos, f"{bucket}/out")  # among its own photos
    monkeypatch.setenv("TFDEFECT_CACHE", str(tmp_path / "another machine"))
    filesystem.upload(save(tmp_path / "photos/00.png", BROKEN), f"{photos}/00.png")
    model, seen = counting_predictor()
    model.predict(photos, f"{bucket}/out")
    assert len(seen) == 3 + 1
    predictor().predict(tmp_path / "photos", tmp_path / "local")
    assert_same_tables(download_folder(f"{bucket}/out", tmp_path / "remote"), tmp_path / "local")
    filesystem.upload(save(tmp_path / "clean.png"), f"{photos}/01.png")
    with pytest.raises(UserError, match=f"{bucket}/out holds the results of another flight"):
        model.predict(photos, f"{bucket}/out")
    assert filesystem.exists(f"{bucket}/out/photos.csv")


def test_no_result_is_stored_without_its_pictures(bucket, tmp_path, monkeypatch):
    photos, write = numbered_flight(tmp_path / "photos", 6), filesystem.write

    def refuse_crops(location, content):
        if "/crops/" in location:
            raise StorageError("refused")
        write(location, content)

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(journal, "COMMIT_SECONDS", 0)
        patch.setattr(filesystem, "write", refuse_crops)
        predictor().predict(photos, bucket)
    assert not filesystem.exists(f"{bucket}/photos.csv")
    predictor().predict(photos, bucket)
    predictor().predict(photos, tmp_path / "local")
    assert_same_tables(download_folder(bucket, tmp_path / "remote"), tmp_path / "local")


@pytest.mark.parametrize("pattern", ["", "/line 1", "/line [13]", "/*/0?.png", "/**/01.png", "/line 1/02.png"])
def test_urls_name_the_files_that_paths_do(bucket, tmp_path, pattern):
    save(season(tmp_path, 3) / "line 1/.hidden/a.png")
    upload_folder(tmp_path, bucket)
    remote, local = (list_sources(f"{root}{pattern}") for root in (bucket, tmp_path))
    assert [source.name for source in remote[0]] == [source.name for source in local[0]]
    assert remote[1].removeprefix(bucket) == local[1].removeprefix(str(tmp_path))


def test_shards_of_a_list_merge_in_a_bucket_and_photos_are_picked_from_it(bucket, tmp_path):
    upload_folder(numbered_flight(tmp_path / "photos", 5), f"{bucket}/photos")
    lines = [f"../photos/0{number}.png" for number in range(4)] + [f"{bucket}/photos/04.png"]
    filesystem.write(listing := f"{bucket}/lists/all.txt", "\n".join(lines).encode())
    predictor().predict(listing, f"{bucket}/1", shard=(1, 2))
    predictor().predict(listing, tmp_path / "2", shard=(2, 2))
    assert main(["merge", f"{bucket}/1", str(tmp_path / "2"), "--out", f"{bucket}/all"]) == 0
    predictor().predict(tmp_path / "photos", tmp_path / "local")
    assert_same_tables(download_folder(f"{bucket}/all", tmp_path / "remote"), tmp_path / "local")
    (picked,) = tfdefect.pick_photos(f"{bucket}/all", f"{bucket}/picked", 1)
    (copy,) = download_folder(f"{bucket}/picked", tmp_path / "picked").rglob("*.png")
    assert copy.read_bytes() == (tmp_path / "photos" / picked.photo).read_bytes()


def test_a_photo_that_the_store_withholds_is_a_row_and_is_tried_again(bucket, tmp_path, monkeypatch):
    photos, download = upload_folder(numbered_flight(tmp_path / "photos", 2), bucket), filesystem.download

    def withhold(location, target):
        if location.endswith("00.png"):
            raise StorageError(f"{location} could not be read: Access Denied.")
        return download(location, target)

    with monkeypatch.context() as patch:
        patch.setattr(filesystem, "download", withhold)
        assert predictor().predict(photos, tmp_path / "out")[0].note == "could not be read: Access Denied."
    predictor().predict(photos, tmp_path / "out")
    assert statuses(tmp_path / "out") == {"00.png": "not recognised", "01.png": "findings"}


def test_a_bucket_that_cannot_be_written_stops_the_job_at_once(bucket, tmp_path, s3_port, use_s3, caplog):
    photos, (model, seen) = numbered_flight(tmp_path, 2), counting_predictor()
    filesystem.write(f"{bucket}/report.html", b"mine")
    with pytest.raises(UserError, match=f"{bucket}/report.html would be overwritten"):
        model.predict(photos, bucket)
    use_s3(s3_port, AWS_SECRET_ACCESS_KEY="hunter2")
    with caplog.at_level(logging.INFO), pytest.raises(StorageError, match=f"{bucket}/out") as refusal:
        model.predict(photos, f"{bucket}/out")
    assert seen == []
    assert [key for key in ("hunter2", servers.ACCESS_KEY) if key in f"{refusal.value}{caplog.text}"] == []
