import shutil

import pytest

import tfdefect
from tests.support.servers import download_folder, upload_folder
from tests.support.squares import FORMATS, assert_finds_the_squares
from tfdefect.cli.main import main
from tfdefect.errors import UserError
from tfdefect.inference.runtimes import CONVERTED
from tfdefect.storage import downloads, filesystem
from tfdefect.storage.cache_paths import inside
from tfdefect.storage.mirror import output_location


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_copy_follows_its_bucket_and_only_changes_are_read_again(bucket):
    for name in ("kept", "edited", "old/gone"):
        filesystem.write(f"{bucket}/{name}", b"1")
    kept = (downloads.local_copy(bucket) / "kept").stat().st_mtime_ns
    filesystem.write(f"{bucket}/edited", b"2")  # within the same second, and of the same size
    filesystem.remove(f"{bucket}/old/gone")
    assert contents(copy := downloads.local_copy(bucket)) == {"kept": b"1", "edited": b"2"}
    assert (copy / "kept").stat().st_mtime_ns == kept
    assert not (copy / "old").exists()
    with pytest.raises(UserError, match=f"{bucket}/kep: no such file or folder"):
        downloads.local_copy(f"{bucket}/kep")


def test_nothing_is_written_to_a_local_copy_in_place_of_its_bucket(bucket):
    filesystem.write(f"{bucket}/a", b"1")
    copy = downloads.local_copy(bucket)
    with pytest.raises(UserError, match=f"{bucket}: a bucket cannot be used"):
        tfdefect.calibrate(copy, ".")
    with output_location(copy) as folder:
        (folder / "b").write_bytes(b"2")
    assert filesystem.read(f"{bucket}/b") == b"2"


def test_what_the_disk_cannot_hold_is_refused_before_it_is_read(bucket, monkeypatch):
    filesystem.write(f"{bucket}/large", bytes(100))
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=99))
    with pytest.raises(UserError, match="TFDEFECT_CACHE"):
        downloads.local_copy(bucket)


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/etc/a", "a\\..\\..\\b"])
def test_no_key_leads_out_of_its_folder(tmp_path, name):
    with pytest.raises(UserError, match="leads out"):
        inside(tmp_path, name)


def test_evaluate_takes_and_writes_urls(bucket, squares_run, squares_data, tmp_path, capsys):
    run, data = upload_folder(squares_run, f"{bucket}/run"), upload_folder(squares_data, f"{bucket}/data")
    assert main(["evaluate", run, "--data", f"{data}/val/labels.json", "--out", f"{bucket}/scores"]) == 0
    assert f"Report: {bucket}/scores/report.html" in capsys.readouterr().out
    tfdefect.evaluate(squares_run, squares_data / "val/labels.json", out=tmp_path / "local")
    remote, local = contents(download_folder(f"{bucket}/scores", tmp_path / "remote")), contents(tmp_path / "local")
    assert remote.keys() == {"metrics.json", "report.html"}
    assert remote["metrics.json"] == local["metrics.json"]
    assert main(["evaluate", run, "--data", data, "--out", run]) == 2
    filesystem.write(f"{data}/val/val0.png", b"damaged")
    assert main(["evaluate", run, "--data", data]) == 2
    errors = capsys.readouterr().err
    assert f"{run} is a run folder" in errors and f"{data}/val/val0.png: not a readable" in errors


@pytest.mark.parametrize("format", ["savedmodel", *FORMATS[:2]])
def test_an_export_goes_from_bucket_to_bucket(bucket, squares_run, format):
    run = upload_folder(squares_run, f"{bucket}/run")
    out = f"{bucket}/exported{CONVERTED[format].suffix if format in CONVERTED else ''}"
    assert main(["export", run, "--format", format, "--out", out]) == 0
    assert_finds_the_squares(tfdefect.load(out))
    with pytest.raises(UserError, match=f"{out} already exists"):
        tfdefect.export(run, format, out)


def test_a_data_set_is_converted_from_bucket_to_bucket(bucket, squares_data):
    command = ["data", "convert", upload_folder(squares_data, f"{bucket}/in"), "--to", "yolo", "--out", f"{bucket}/out"]
    assert main(command) == 0
    assert tfdefect.load_dataset(f"{bucket}/out").splits["val"][0].annotations.boxes[0] == pytest.approx(
        [0, 32, 16, 48], abs=0.01
    )
    assert main(command) == 2
