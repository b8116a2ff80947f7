"""Checkpoints, history and exports against damage and a full disk."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tfdefect.errors import UserError
from tfdefect.files import replacing, write_text
from tfdefect.run_folder import RunFolder
from tfdefect.training.checkpoints import Progress, list_checkpoints, restore_checkpoint, save_checkpoint
from tfdefect.training.history import History


def save_steps(folder, *steps):
    for step in steps:
        save_checkpoint(folder, {"kernel": tf.Variable(tf.fill([100], float(step)))}, Progress(step))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


DAMAGES = {"a bit": flip_a_bit, "cut": lambda path: os.truncate(path, 300), "empty": lambda path: os.truncate(path, 0)}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_falls_back_says_so_and_is_not_one_of_those_kept(tmp_path, caplog, damage):
    save_steps(tmp_path, 1, 2, 5)
    DAMAGES[damage](list_checkpoints(tmp_path)[0])
    variable = tf.Variable(tf.zeros(100))
    assert restore_checkpoint(tmp_path, {"kernel": variable}).step == 2
    assert (variable.numpy() == 2).all() and "step-000000005.safetensors is damaged" in caplog.text
    save_steps(tmp_path, 6)
    assert [path.stem for path in list_checkpoints(tmp_path)] == ["step-000000006", "step-000000002"]


def test_checkpoints_that_are_all_damaged_or_of_another_network_are_refused(tmp_path):
    save_steps(tmp_path, 1, 2)
    with pytest.raises(UserError, match="another network"):
        restore_checkpoint(tmp_path, {"kernel": tf.Variable(tf.zeros(99))})
    for path in list_checkpoints(tmp_path):
        flip_a_bit(path)
    with pytest.raises(UserError, match="Every checkpoint"):
        restore_checkpoint(tmp_path, {"kernel": tf.Variable(tf.zeros(100))})
    assert len(list_checkpoints(tmp_path)) == 2


def rows(count):
    return [{"epoch": epoch, "loss": 1 / epoch, "val_ap": None} for epoch in range(1, count + 1)]


def board_losses(folder):
    return {event.step: event.value for event in EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("loss")}


@pytest.mark.parametrize(("room", "named"), [(30, "history.csv"), (150, "tfevents")])
def test_history_on_a_full_disk_is_named_and_whole_after_a_resume(tmp_path, room_for, room, named):
    run = RunFolder(tmp_path)
    history = History(run)
    history.write(rows(1))
    with pytest.raises(UserError, match=f"{named}.* could not be written"), room_for(room):
        history.write(rows(4))
    assert run.read_history()[0] == {"epoch": "1", "loss": "1.0", "val_ap": ""}
    History(run).write(rows(2))
    assert len(run.read_history()) == 2 and board_losses(tmp_path) == {1: 1.0, 2: 0.5}


@pytest.mark.parametrize("name", ["best.keras", "saved_model"])
@pytest.mark.parametrize("room", [1000, 100_000])
def test_a_model_on_a_full_disk_leaves_the_earlier_one(tmp_path, room_for, name, room):
    model, path = keras.Sequential([keras.Input([256]), keras.layers.Dense(256)]), tmp_path / name
    module = tf.Module()
    module.weights = tf.Variable(np.ones((256, 256)))

    def write():
        with replacing(path) as partial:
            model.save(partial) if name == "best.keras" else tf.saved_model.save(module, str(partial))

    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    write()
    before = contents()
    with pytest.raises(UserError, match=f"{name} could not be written.*Make room"), room_for(room):
        write()
    assert contents() == before


def test_a_folder_is_replaced_whole_and_a_bug_is_not_called_a_full_disk(tmp_path):
    for name in ("old", "new"):
        with replacing(tmp_path / "model") as partial:
            partial.mkdir()
            write_text(partial / name, name)
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "model") as partial:
        partial.mkdir()
        raise ZeroDivisionError
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model", "new"]


def test_checkpoints_follow_paths_and_not_positions(tmp_path):
    save_checkpoint(tmp_path, {"first/kernel": tf.Variable(1.0), "second/kernel": tf.Variable(2.0)}, Progress(1))
    reordered = {"second/kernel": tf.Variable(0.0), "first/kernel": tf.Variable(0.0)}
    restore_checkpoint(tmp_path, reordered)
    assert {path: float(variable) for path, variable in reordered.items()} == {"first/kernel": 1, "second/kernel": 2}
    with pytest.raises(UserError, match="differ in other/kernel"):
        restore_checkpoint(tmp_path, {"first/kernel": tf.Variable(0.0), "other/kernel": tf.Variable(0.0)})
