"""Runs that each released version made, with its own code from this repository's history, opened by today's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfdefect
from tests.support.small_run import command_line
from tfdefect.config import read_changes, read_config

ROOT = Path(__file__).parents[2]
RELEASES = {"0.1.0": "7e5f336", "0.2.0": "3c1d10a"}

pytestmark = pytest.mark.slow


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
    arguments = [sys.executable, "-m", "tfdefect", "train", *command_line(scenes, folder / "run", {"train.epochs": 2})]
    environment = {"TF_ENABLE_ONEDNN_OPTS": "0", **os.environ, "PYTHONPATH": str(folder)}  # they forced it on
    subprocess.run(arguments, cwd=folder, env=environment, check=True)
    return folder / "run"


def stored_scores(run):
    return json.loads((run / "metrics.json").read_bytes())["classes"]


def test_it_scores_as_it_did(release, released, scenes):
    assert tfdefect.load(released).metadata.vote is {"0.1.0": False, "0.2.0": True}[release]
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
