"""Training, resuming, predicting and exporting on the GPU in this machine: `python -m pytest -m gpu`.

Everything runs in processes of its own, so that this one holds none of the card's memory. The same checks run
on a CPU, without XLA, among the slow tests, which keeps them in working order.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import tfdefect
from tests.support.squares import FORMATS
from tfdefect.nvidia import unused_card_advice
from tfdefect.run_folder import RunFolder

COMMAND = [sys.executable, "-m", "tfdefect"]
EPOCHS = {"GPU": 12, "CPU": 4}
SERVE = """
import json, sys, tensorflow as tf
model, file = tf.saved_model.load(sys.argv[1]), tf.io.read_file(sys.argv[2])
large = tf.cast(tf.image.resize(tf.io.decode_jpeg(file)[None], (400, 500)), tf.uint8)  # so that it is tiled
served = model.signatures["encoded"](images=file[None]), model.signatures["serving_default"](images=large)
print(json.dumps([float(found["scores"][0, 0]) for found in served]))
"""
WRITE_SSD = """
import pathlib, sys
from tests.support.untrained import small_config, write_untrained
write_untrained(small_config("ssd"), pathlib.Path(sys.argv[1]))
"""


def run(*command, cpu=False):
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": "-1"} if cpu else {})
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(
    scope="module", params=[pytest.param("GPU", marks=pytest.mark.gpu), pytest.param("CPU", marks=pytest.mark.slow)]
)
def device(request):
    has_gpu = bool(tf.config.list_physical_devices("GPU"))
    if request.param == "GPU" and not has_gpu and (advice := unused_card_advice()):
        pytest.fail(advice)
    if has_gpu != (request.param == "GPU"):
        pytest.skip("needs a GPU that TensorFlow can use" if request.param == "GPU" else "stands in for a GPU")
    return request.param


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return tfdefect.write_demo_scenes(tmp_path_factory.mktemp("scenes"), train=120, val=13, test=0)


@pytest.fixture(scope="module")
def resumed(device, scenes):
    """A run that was stopped after its first epoch and then resumed, and the second process's messages."""
    out = scenes.with_name(f"run-{device}")
    settings = ["train.batch_size=4", "model.size=[128,160]", "detect.flips=true"]
    options = ["--data", scenes, "--model", "demo", "--epochs", str(EPOCHS[device]), "--set", *settings]
    command = [*COMMAND, "train", "--out", out, *options, "train.validate_every=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        said = ""
        for line in first.stderr:
            said += line
            if line.startswith("Validating") and said.count("Validating") == 1:
                first.send_signal(signal.SIGTERM)
    assert first.returncode == 130, said
    return RunFolder(out), run(*COMMAND, "train", "--out", out, "--resume").stderr


def test_it_trains_and_resumes(resumed, device):
    folder, said = resumed
    assert f"× {device}," in said and "Resuming after step" in said
    assert device == "CPU" or "XLA" in said
    assert [int(row["epoch"]) for row in folder.read_history()] == list(range(1, EPOCHS[device] + 1))
    assert json.loads((folder.path / "metrics.json").read_text())["map50"] > 0.2


def test_the_saved_model_scores_as_on_a_cpu(resumed, scenes, tmp_path):
    here = json.loads((resumed[0].path / "metrics.json").read_text())["map50"]
    run(*COMMAND, "evaluate", resumed[0].path, "--data", scenes, "--out", tmp_path, cpu=True)
    assert here == pytest.approx(json.loads((tmp_path / "metrics.json").read_text())["map50"], abs=0.02)


def test_bare_tensorflow_serves_it_as_on_a_cpu(resumed, scenes):
    command = sys.executable, "-c", SERVE, resumed[0].saved_model, min((scenes / "val").glob("*.jpg"))
    here, on_a_cpu = (run(*command, cpu=cpu) for cpu in (False, True))
    assert json.loads(here.stdout) == pytest.approx(json.loads(on_a_cpu.stdout), abs=0.01)
    assert "layout failed" not in here.stderr


def test_a_large_network_serves_one_photo_as_its_source_does(device, tmp_path):
    """Such a request takes the network in halves. Writing a SavedModel checks both signatures with one."""
    if device == "CPU":
        pytest.skip("test_presets.py writes it on a CPU")
    run(sys.executable, "-c", WRITE_SSD, tmp_path / "model")
    assert (tmp_path / "model" / "saved_model.pb").is_file()


@pytest.mark.parametrize("format", ["savedmodel", *FORMATS])
def test_it_exports(resumed, device, tmp_path, format):
    if device == "CPU" and format != "savedmodel":
        pytest.skip("test_presets.py converts on a CPU")
    done = run(*COMMAND, "export", resumed[0].path, "--format", format, "--out", tmp_path)
    assert "Against the source" in done.stdout and any(tmp_path.iterdir())
