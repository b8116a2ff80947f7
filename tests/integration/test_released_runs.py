"""Runs that each released version made, with its own code from this repository's history, opened by today's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfdefect
from tests.support.small_run import STEPS_PER_EPOCH, command_line
from tfdefect.config import read_changes, read_config
from tfdefect.inference.runtimes import CONVERTED
from tfdefect.run_folder import RunFolder
from tfdefect.training.checkpoints import list_checkpoints, read_checkpoint

ROOT = Path(__file__).parents[2]
RELEASES = {"0.2.0": "3c1d10a"}

pytestmark = pytest.mark.slow


EXPORT_AND_DETECT = """
import sys, numpy, tfdefect
photo, *formats = sys.argv[1:]
for format in formats:
    (found,) = tfdefect.load(tfdefect.export("run", format, format)).detect([tfdefect.read_photo(photo)])
    numpy.savez(format, boxes=found.boxes, scores=found.scores, labels=found.labels)
"""


def run_released(folder, *arguments):
    """With the CPU kernels of this process, since others round differently."""
    tfdefect.start_tensorflow()
    from tensorflow.python.framework.test_util import IsMklEnabled

    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": str(int(IsMklEnabled())), "PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def released(release, tmp_path_factory, scenes):
    folder = tmp_path_factory.mktemp("released")
    command = ["git", "archive", "--output", folder / "code.tar", RELEASES[release], "tfdefect"]
    if not shutil.which("git") or subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-xf", "code.tar"], cwd=folder, check=True)
    run_released(folder, "-m", "tfdefect", "train", *command_line(scenes, folder / "run", {"train.epochs": 2}))
    return folder / "run"


def stored_scores(run):
    return json.loads((run / "metrics.json").read_bytes())["classes"]


def test_it_scores_as_it_did(released, scenes):
    assert tfdefect.load(released).metadata.vote
    assert tfdefect.evaluate(released, scenes, split="val").metrics["classes"] == stored_scores(released)


def test_its_checkpoint_gives_the_same_model(released, tmp_path):
    copy = shutil.copytree(released, tmp_path / "run", ignore=shutil.ignore_patterns("saved_model", "*.keras"))
    tfdefect.train(out=copy, resume=True)
    assert stored_scores(copy) == stored_scores(released)
    before, after = (tfdefect.load_network(run).get_weights() for run in (released, copy))
    assert all((old == new).all() for old, new in zip(before, after, strict=True))


def test_its_config_asks_for_the_same_run(released):
    changes = read_changes(released / "config.yaml")
    assert tfdefect.preset(changes.pop("preset")).with_settings(changes) == read_config(released / "config.yaml")


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_its_exports_find_the_same_boxes(released, scenes):
    formats = ["savedmodel", *(name for name, format in CONVERTED.items() if format.installed)]
    photo = tfdefect.load_dataset(scenes).splits["val"][0].path
    run_released(released.parent, "-c", EXPORT_AND_DETECT, photo, *formats)
    for format in formats:
        (found,) = tfdefect.load(released.parent / format).detect([tfdefect.read_photo(photo)])
        expected = np.load(released.parent / f"{format}.npz")
        assert len(found) > 0 and found.labels.tolist() == expected["labels"].tolist()
        np.testing.assert_allclose(found.scores, expected["scores"], rtol=1e-4)
        np.testing.assert_allclose(found.boxes, expected["boxes"], atol=1e-2)


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_its_unfinished_run_goes_on_as_it_would_have(released, tmp_path):
    copy = RunFolder(
        shutil.copytree(released, tmp_path / "run", ignore=shutil.ignore_patterns("saved_model", "*.keras"))
    )
    last, halfway = list_checkpoints(copy.checkpoints)
    assert read_checkpoint(halfway)[1]["step"] == STEPS_PER_EPOCH
    last.unlink()
    tfdefect.train(out=copy.path, resume=True)
    from tfdefect.models.keras_utils import load_keras_file

    before, after = (load_keras_file(run / "last.keras").get_weights() for run in (released, copy.path))
    # Adam turns rounding in a gradient near zero into a whole step, so a few weights may differ.
    assert np.median(np.concatenate([np.abs(old - new).ravel() for old, new in zip(before, after, strict=True)])) < 1e-6
