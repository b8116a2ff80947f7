"""What may start or resume in a folder. Training itself is replaced by its first act, which claims the folder."""

import json
import shutil
import subprocess
import sys

import pytest

import tfdefect
from tests.support.small_run import SETTINGS
from tfdefect.config import read_config
from tfdefect.errors import UserError
from tfdefect.files import LOCK
from tfdefect.run_folder import RunFolder
from tfdefect.training import trainer
from tfdefect.training.run_record import read_record, write_plan


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    monkeypatch.setattr(trainer, "train_run", lambda run, plan, *_: write_plan(run, plan))


@pytest.fixture
def data(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "data")


@pytest.fixture
def run(data, tmp_path):
    return RunFolder(tfdefect.train(data, "demo", tmp_path / "run", settings=SETTINGS).path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(run, words, **arguments):
    before = contents(run.path)
    with pytest.raises(UserError, match=words):
        tfdefect.train(out=run.path, **{"resume": True} | arguments)
    assert contents(run.path) == before


def test_a_run_is_never_overwritten(run, data):
    assert_refused(run, "already holds a run", data=data, resume=False)
    run.best.write_text("weights")
    assert_refused(run, "trained model but no checkpoint")
    run.record.unlink()
    assert_refused(run, "not a run folder", data=data)


def test_a_file_or_a_folder_of_other_things_is_left_alone(data):
    assert_refused(RunFolder(data), "not a run folder", data=data, resume=False)
    assert_refused(RunFolder(next(data.rglob("*.jpg"))), "not a run folder", data=data, resume=False)


def test_a_set_up_that_was_cut_short_does_not_block_the_folder(run, data):
    run.record.rename(run.path / ".partial-run.json")
    tfdefect.train(data, "demo", run.path, settings=SETTINGS)
    assert read_record(run).format_version == 1


def test_two_processes_cannot_share_a_run_and_a_killed_one_lets_go(run):
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, run.path / LOCK], **pipes) as other:
        other.stdout.readline()
        assert_refused(run, "Another process")
        other.kill()
    assert tfdefect.train(out=run.path, resume=True).path == run.path


def test_other_settings_are_refused_with_the_difference(run):
    assert_refused(run, r"train\.epochs was \d+, now 77", epochs=77)
    assert_refused(run, "preset was demo, now cstd-lite", model="cstd-lite")


def test_other_data_is_refused_with_the_difference(run, data):
    file = data / "train" / "_annotations.coco.json"
    labels = json.loads(file.read_text())
    labels["annotations"][0]["bbox"][2] -= 1
    file.write_text(json.dumps(labels))
    assert_refused(run, r"synthetic-train-0001\.jpg or its labels changed")
    gone = labels["images"].pop()
    labels["annotations"] = [box for box in labels["annotations"] if box["image_id"] != gone["id"]]
    file.write_text(json.dumps(labels))
    (data / "train" / gone["file_name"]).unlink()
    assert_refused(run, r"synthetic-train-0012\.jpg has left the train split")


def test_how_the_work_is_done_may_change_and_is_remembered(run):
    tfdefect.train(out=run.path, resume=True, settings={"train.accumulate": 2, "machine.cache_megabytes": 1})
    tfdefect.train(out=run.path, resume=True)
    config = read_config(run.config)
    assert (config.train.accumulate, config.machine.cache_megabytes) == (2, 1)


def test_a_moved_run_asks_for_its_moved_data_once(run, data, tmp_path):
    run, data = RunFolder(run.path.rename(tmp_path / "elsewhere")), data.rename(tmp_path / "photos")
    assert_refused(run, "does not exist here.*--data")
    tfdefect.train(data, out=run.path, resume=True)
    tfdefect.train(out=run.path, resume=True)
    assert read_record(run).data == (str(data.resolve()),)


@pytest.mark.parametrize(
    ("name", "text"),
    [("run.json", '{"format_version": 2, "classes": [], "data": []}'), ("splits.json", "{}"), ("config.yaml", "a: [")],
)
def test_a_newer_format_or_a_damaged_file_is_named(run, name, text):
    (run.path / name).write_text(text)
    assert_refused(run, name)


def test_resuming_nothing_is_refused_and_leaves_no_folder(tmp_path):
    assert_refused(RunFolder(tmp_path / "typo"), "holds no run")
    assert not (tmp_path / "typo").exists()
