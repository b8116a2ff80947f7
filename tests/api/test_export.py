import dataclasses
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import tfdefect
from tests.support.squares import FORMATS, METADATA, assert_finds_the_squares, square_photo, write_squares_run
from tfdefect.cli.main import main
from tfdefect.errors import UserError
from tfdefect.exporting import writing
from tfdefect.exporting.source import ExportSource
from tfdefect.inference.runtimes import CONVERTED
from tfdefect.inference.runtimes.litert import LITERT
from tfdefect.inference.runtimes.onnx import ONNX

ROOT = Path(__file__).resolve().parents[2]
needs_litert = pytest.mark.skipif(not LITERT.installed, reason='needs pip install ".[litert]"')


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir() if file.suffix != ".xml")


@pytest.fixture(scope="module", params=FORMATS)
def exported(request, tmp_path_factory, squares_run):
    """A float32 export as a file, not a folder."""
    out = tmp_path_factory.mktemp("export") / f"größe 1{CONVERTED[request.param].suffix}"
    return tfdefect.export(squares_run, request.param, out).path


def test_export_finds_the_same_and_carries_its_metadata(exported):
    predictor = tfdefect.load(exported)
    assert predictor.metadata == METADATA
    assert_finds_the_squares(predictor)
    expected = {exported.name, exported.with_suffix(".bin").name} if exported.suffix == ".xml" else {exported.name}
    assert {file.name for file in exported.parent.iterdir()} == expected


def test_a_long_job_keeps_each_photo_with_its_own_boxes(exported):
    photos, boxes = zip(*(square_photo([(index % 4, index % 6)]) for index in range(40)), strict=True)

    def camera(frame):
        for pixels in photos:
            frame[:] = pixels
            yield frame

    detections = tfdefect.load(exported).detect(camera(photos[0].copy()))
    assert [found.boxes.round().tolist() for found in detections] == list(boxes)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("precision", "bytes_a_weight"), [("float16", 2), pytest.param("int8", 1, marks=pytest.mark.slow)]
)
def test_lower_precision_is_smaller_and_finds_the_same(tmp_path, squares_run, format, precision, bytes_a_weight):
    result = tfdefect.export(squares_run, format, tmp_path, precision=precision)
    assert_finds_the_squares(tfdefect.load(result), tolerance=0.01)
    assert size_of(tmp_path) // (16 * 16 * 3 * 8) in (bytes_a_weight, bytes_a_weight + 1)  # of the large kernel
    assert result.map50 == result.source_map50 == (1 if precision == "int8" else None)  # on the run's own data


def test_command_copies_a_saved_model_and_scores_it(tmp_path, squares_run, squares_data, capsys):
    out = tmp_path / "serving" / "1"
    assert main(["export", str(squares_run), "--format=savedmodel", f"--out={out}", f"--data={squares_data}"]) == 0
    assert "mAP50 is 100.00, and the source's 100.00" in capsys.readouterr().out
    assert_finds_the_squares(tfdefect.load(out))


@pytest.mark.slow
def test_commands_take_an_export_without_tensorflow_or_telemetry(tmp_path, exported, squares_data):
    script = """
import os, sys
from tfdefect.cli.main import main
model, data, out = sys.argv[1:]
assert main(["evaluate", model, "--data", data, "--out", out + "/scores"]) == 0
assert main(["predict", model, data + "/val", "--out", out + "/findings"]) == 0
assert "tensorflow" not in sys.modules
assert os.environ["ORT_DISABLE_TELEMETRY"] == os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1"
"""
    subprocess.run([sys.executable, "-c", script, exported, squares_data, tmp_path], cwd=ROOT, check=True)
    assert '"map50": 1.0' in (tmp_path / "scores" / "metrics.json").read_text(encoding="utf-8")
    assert len((tmp_path / "findings" / "detections.csv").read_text(encoding="utf-8").splitlines()) == 1 + 8


def test_damaged_export_is_refused_by_name(tmp_path, exported):
    shutil.copytree(exported.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / exported.name).write_bytes(exported.read_bytes()[:500])
    with pytest.raises(UserError, match=f"{exported.name}: damaged"):
        tfdefect.load(tmp_path / exported.name)


@needs_litert
def test_another_programs_model_is_refused(tmp_path, squares_run):
    file = tfdefect.export(squares_run, "litert", tmp_path / "model.tflite").path
    file.write_bytes(file.read_bytes().rpartition(b"PK\x03\x04")[0])
    with pytest.raises(UserError, match="holds no class names"):
        tfdefect.load(file)


@needs_litert
def test_a_wrong_conversion_is_not_kept(tmp_path, squares_run, squares_data, monkeypatch):
    other, write = ExportSource(write_squares_run(tmp_path / "other", squares_data, gain=7.9)), LITERT.write
    monkeypatch.setitem(
        CONVERTED, LITERT.name, replace(LITERT, write=lambda _, *arguments: write(other.graph, *arguments))
    )
    with pytest.raises(UserError, match="disagrees with its source"):
        tfdefect.export(squares_run, "litert", tmp_path / "out" / "model.tflite")
    assert not list((tmp_path / "out").iterdir())


def test_an_export_that_loses_accuracy_is_not_kept(tmp_path, squares_run, squares_data, monkeypatch):
    def open_blind_below(path, open_model=writing.open_model):
        """Agrees on the training photos, whose squares are in the top half, and misses those of validation."""
        runtime, metadata = open_model(path)

        def run(images):
            images = images.copy()
            images[:, 32:] = 10
            return runtime.run(images)

        return dataclasses.replace(runtime, run=run), metadata

    monkeypatch.setattr(writing, "open_model", open_blind_below)
    with pytest.raises(UserError, match=r"scores 0\.00 mAP50 where its source scores 100\.00"):
        tfdefect.export(squares_run, "savedmodel", tmp_path / "out", data=squares_data)
    assert not list(tmp_path.iterdir())
    assert tfdefect.export(squares_run, "savedmodel", tmp_path / "out", data=squares_data, max_drop=100).map50 == 0


@pytest.mark.parametrize(
    ("format", "out", "precision", "message"),
    [
        ("savedmodel", "full", "float32", "full already exists"),
        ("onnx", "full/kept.onnx", "float32", r"kept\.onnx already exists"),
        ("openvino", "full/kept.xml", "float32", r"kept\.bin already exists"),
        ("onnx", "model.tflite", "float32", "named like a file for LiteRT"),
        ("savedmodel", "new", "int8", "A SavedModel is float32"),
        ("tflite", "new", "float32", "not one of: savedmodel, onnx"),
        ("onnx", "new", "int4", "not one of: float32"),
    ],
)
def test_bad_requests_are_refused_and_nothing_is_lost(tmp_path, squares_run, format, out, precision, message):
    (tmp_path / "full").mkdir()
    for name in ("kept.onnx", "kept.bin"):
        (tmp_path / "full" / name).write_text("mine")
    with pytest.raises(UserError, match=message):
        tfdefect.export(squares_run, format, tmp_path / out, precision=precision)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine", "mine"]


@needs_litert
def test_int8_asks_for_data_that_it_cannot_find(tmp_path, squares_run):
    moved = write_squares_run(tmp_path / "run", tmp_path / "gone")
    for model, message in ((moved, "no longer at .*gone"), (squares_run / "saved_model", "Give them with --data")):
        with pytest.raises(UserError, match=message):
            tfdefect.export(model, "litert", tmp_path / "out", precision="int8")


def test_a_missing_runtime_gives_the_install_command(tmp_path, squares_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (tmp_path / "model.onnx").touch()
    with pytest.raises(UserError, match=r'pip install "\.\[onnx\]"'):
        tfdefect.load(tmp_path)
    with pytest.raises(UserError, match=r'pip install "\.\[onnx\]"'):
        tfdefect.export(squares_run, ONNX.name, tmp_path / "new")
