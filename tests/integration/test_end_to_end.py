"""One small run through `train.py`, and everything that it leaves behind."""

import csv
import io
import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfdefect
from tests.support.batches import small_step
from tfdefect.config import read_config
from tfdefect.media.photos import decode_photo
from tfdefect.ops.decode_image import decode_upright
from tfdefect.training.resolve import resolve_config
from tfdefect.training.transfer import transfer_weights

ROOT = Path(__file__).parents[2]
BARE_CLIENT = """
import json, sys, tensorflow as tf
model, files = tf.saved_model.load(sys.argv[1]), [tf.io.read_file(name) for name in sys.argv[2:]]
pixels = tf.io.decode_png(files[0], 3)[None]
served = model.signatures["serving_default"](images=pixels), model.signatures["encoded"](images=tf.stack(files))
assert "tfdefect" not in sys.modules
print(json.dumps([{key: value.numpy().tolist() for key, value in found.items()} for found in served]))
"""


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return tfdefect.write_demo_scenes(tmp_path_factory.mktemp("data") / "scenes", train=160, val=12, test=4)


@pytest.fixture(scope="module")
def run(scenes):
    out = scenes.parent / "run"
    settings = ["--epochs", "4", "--set", "train.batch_size=4", "model.size=[128,160]"]
    command = [sys.executable, ROOT / "train.py", "--data", scenes, "--model", "demo", "--out", out, *settings]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert str(out / "report.html") in done.stdout and str(out / "saved_model") in done.stdout
    assert "absl" not in done.stderr and "oneDNN" not in done.stderr
    return out


def test_the_run_learns_and_evaluate_repeats_its_figures(run, scenes):
    stored = json.loads((run / "metrics.json").read_text())
    again = tfdefect.evaluate(run, scenes).metrics
    assert stored["map50"] > 0.3
    assert again["coco"] == pytest.approx(stored["coco"], abs=2e-3)


def test_history_is_in_the_csv_and_in_tensorboard(run):
    rows = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows] == ["1", "2", "3", "4"]
    assert float(rows[-1]["val_loss"]) < float(rows[0]["val_loss"])
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    plotted = [event.value for event in events]
    assert plotted == pytest.approx([float(row["loss"]) for row in rows])


def test_bare_tensorflow_serves_the_same_detections(run, scenes, tmp_path):
    photo = Image.open(next((scenes / "test").glob("*.jpg")))
    files = [tmp_path / "wide.png", tmp_path / "tall.png"]
    photo.resize((160, 120)).save(files[0])
    photo.resize((160, 128)).crop((30, 0, 130, 128)).save(files[1])
    client = [sys.executable, "-c", BARE_CLIENT, run / "saved_model", *files]
    pixels, encoded = json.loads(subprocess.run(client, cwd=tmp_path, capture_output=True, check=True).stdout)
    expected = list(tfdefect.load(run).detect(map(tfdefect.read_photo, files)))
    for served, index in ((pixels, 0), (encoded, 0), (encoded, 1)):
        wanted = expected[index][:5]
        assert served["num_detections"][index] >= len(wanted) == 5
        assert served["classes"][index][:5] == wanted.labels.tolist()
        np.testing.assert_allclose(served["scores"][index][:5], wanted.scores, atol=1e-4)
        np.testing.assert_allclose(served["boxes"][index][:5], wanted.boxes, atol=0.01)


def test_saved_model_cli_runs_it(run, tmp_path):
    np.save(tmp_path / "photos.npy", np.zeros((2, 50, 70, 3), np.uint8))
    cli = [sys.executable, "-m", "tensorflow.python.tools.saved_model_cli", "run", "--dir", run / "saved_model"]
    options = ["--tag_set", "serve", "--signature_def", "serving_default", "--inputs", "images=photos.npy"]
    subprocess.run([*cli, *options, "--outdir", "out"], cwd=tmp_path, capture_output=True, check=True)
    assert np.load(tmp_path / "out" / "boxes.npy").shape == (2, 300, 4)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(9))
def test_the_graph_turns_photos_upright_as_the_host_does(format, orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif.update({0x010F: "maker", 0x0112: orientation} if orientation else {})
    exif.endian = "<>"[orientation % 2]
    pixels = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
    Image.fromarray(pixels).save(file, format, exif=exif, subsampling=0)
    np.testing.assert_allclose(decode_upright(tf.constant(file.getvalue())), decode_photo(file.getvalue(), "x"), atol=1)


def test_the_graph_refuses_a_photo_that_is_cut_short(scenes):
    content = next((scenes / "test").glob("*.jpg")).read_bytes()
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode_upright(tf.constant(content[: len(content) // 2]))


def test_transfer_keeps_all_but_the_class_layers_and_says_so(run, caplog):
    detector = small_step("demo").detector
    with caplog.at_level(logging.INFO, "tfdefect"):
        transfer_weights(run, detector)
    assert "New layers: classes_0, classes_1, classes_2." in caplog.text
    source = {variable.path: variable for variable in tfdefect.load_network(run).weights}
    for variable in detector.network.weights:
        assert np.array_equal(variable, source[variable.path]) != variable.path.startswith("classes_")


def test_fine_tuning_on_the_same_classes_keeps_the_anchors(run, scenes):
    config = tfdefect.preset("demo").with_settings({"train.start_from": run})
    fitted = resolve_config(config, tfdefect.load_dataset(scenes))
    assert fitted.model.anchors == read_config(run / "config.yaml").model.anchors
    assert fitted.model.size == (192, 256) and fitted.train.frozen_share == 1


def test_transfer_refuses_another_backbone_and_an_unfinished_run(run, tmp_path):
    detector = tfdefect.create_detector("cstd-lite", class_names=["a"], settings={"model.pretrained": False})
    for source, message in ((run, "another backbone"), (tmp_path, "not a finished run")):
        with pytest.raises(tfdefect.UserError, match=message):
            transfer_weights(source, detector)
