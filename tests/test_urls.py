from pathlib import Path

import pytest

import tfdefect
from tests.support.flights import numbered_flight, statuses
from tests.support.painted import predictor
from tfdefect import urls
from tfdefect.cli.main import main
from tfdefect.errors import UserError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(urls, "_installed", {"s3", "gs"})


@pytest.mark.parametrize(
    ("given", "location"),
    [
        ("s3://b/a b/", "s3://b/a b"),
        ("S3A://b/x@2.jpg", "s3://b/x@2.jpg"),
        ("gcs://b/DJI_000?.JPG", "gs://b/DJI_000?.JPG"),
        (Path("s3://b/out"), "s3://b/out"),
        ("file:///data/a%20b/c #1?.jpg", "/data/a b/c #1?.jpg"),
        ("file://localhost/data", "/data"),
        ("runs/12:30/a::b", "runs/12:30/a::b"),
        ("C://data", "C://data"),
    ],
)
def test_locations(given, location):
    assert urls.parse_location(given) == location


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("ram://b/out", "ram:// is not supported"),
        (Path("memory://b/out"), "memory:// is not supported"),
        ("https://me:hunter2@host/a", "https:// is not supported"),
        ("simplecache::s3://b", "is not supported"),
        ("s3://key:hun/ter2@b/out", "takes no keys"),
        ("s3://b/a.jpg?X-Amz-Signature=hunter2", "takes no keys"),
        ("s3://", "names no bucket"),
        ("file://photos/a", "absolute path"),
    ],
)
def test_what_cannot_be_served_is_refused_without_repeating_it(given, words):
    with pytest.raises(UserError, match=words) as refusal:
        urls.parse_location(given)
    assert "ter2" not in str(refusal.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(urls, "_installed", set())
    monkeypatch.setattr(urls, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r'pip install "\.\[gcs\]"'):
        urls.parse_location("gs://b")


@pytest.mark.parametrize(
    "command",
    [
        "predict starter . --out URL",
        "predict starter URL --out out",
        "predict URL . --out out",
        "predict starter . --out URL --ray local",
        "merge a b --out URL",
        "train --out URL",
        "train --data URL",
        "evaluate starter --data . --out URL",
        "evaluate starter --data URL",
        "export starter --format onnx --out URL",
        "calibrate URL --data .",
        "data check . --out URL",
        "data convert . --to coco --out URL",
        "data pick . --out URL",
        "data from-marks . marks.json --out URL",
        "study cstd-heads --data . --out URL",
    ],
)
def test_every_command_refuses_an_unknown_scheme_before_any_work(command, tmp_path, capsys):
    assert main(command.replace("URL", "ram://b/out").split()) == 2
    assert "ram:// is not supported" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "call",
    [
        lambda url: tfdefect.study("cstd-heads", ".", url),
        lambda url: tfdefect.calibrate(url, "."),
        tfdefect.write_demo_scenes,
        tfdefect.write_demo_flight,
    ],
)
def test_what_needs_a_local_folder_refuses_a_bucket(call, tmp_path):
    with pytest.raises(UserError, match="a bucket cannot be used for this"):
        call("s3://b/out")
    assert list(tmp_path.iterdir()) == []


def test_file_urls_are_paths(tmp_path):
    predictor().predict(numbered_flight(tmp_path / "line 7", 2).as_uri(), (tmp_path / "out").as_uri())
    assert statuses(tmp_path / "out") == {"00.png": "not recognised", "01.png": "findings"}
    with pytest.raises(UserError, match="not supported"):
        predictor().predict(tmp_path / "line 7", out="ram://b/out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["line 7", "out"]
