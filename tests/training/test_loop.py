"""Faults in the middle of a run. The tests share one compiled step, and put its state back each time."""

import os
import shutil
import signal
from dataclasses import replace

import keras
import numpy as np
import pytest

from tests.support.small_run import SETTINGS, assert_same_state
from tfdefect.config import preset
from tfdefect.datasets import load_dataset
from tfdefect.detectors import build_detector
from tfdefect.errors import UserError
from tfdefect.pipeline.views import Views
from tfdefect.run_folder import RunFolder
from tfdefect.training.callback_driver import CallbackDriver
from tfdefect.training.checkpoints import Progress, list_checkpoints, restore_checkpoint
from tfdefect.training.distributed.devices import choose_devices
from tfdefect.training.failures import explain_failures
from tfdefect.training.loop import Loop
from tfdefect.training.resolve import describe_model, resolve_config
from tfdefect.training.schedule import Schedule
from tfdefect.training.step import TrainStep
from tfdefect.training.trainer import build_step

SCORES = (0.2, 0.9, 0.1)  # by epoch, over and over


class Rig:
    def __init__(self, scenes):
        dataset = load_dataset(scenes)
        self.photos = dataset.splits["train"]
        self.config = resolve_config(preset("demo").with_settings(SETTINGS | {"train.epochs": 3}), dataset)
        self.step = build_step(self.config, describe_model(self.config, dataset), choose_devices(self.config))
        self.start = self.state()

    def state(self):
        return [variable.numpy() for variable in self.step.state.values()]

    def train(self, path, settings=(), before_step=None, validate=None, photos=None, callbacks=()):
        """Start or resume, as a new process would. `before_step` is given the number of steps behind."""
        run, step = RunFolder(path), self.step
        path.mkdir(exist_ok=True)
        for variable, value in zip(step.state.values(), self.start, strict=True):
            variable.assign(value)
        resumed = list_checkpoints(run.checkpoints)
        progress = restore_checkpoint(run.checkpoints, step.state) if resumed else Progress()
        step.config = self.config.with_settings(dict(settings))
        take_step = TrainStep.__call__

        def watched(*arguments):
            if before_step:
                before_step(progress.step)
            return take_step(*arguments)

        def scores(epoch):
            if validate:
                validate(epoch)
            return {"val_loss": 1.0, "val_map50": SCORES[epoch % 3], "val_ap": 0.0}

        averaged = build_detector(step.config, step.detector.num_classes, step.averaged)
        schedule = Schedule(step.config, len(self.photos))
        driver = CallbackDriver(callbacks, averaged, schedule, progress.peak_rate) if callbacks else None
        with pytest.MonkeyPatch.context() as patch, explain_failures(run, step.config.train, replicas=1):
            patch.setattr(TrainStep, "__call__", watched)
            Loop(step, Views(photos or self.photos, step.config), scores, run, progress, driver).train()
        return progress

    def overflow_at(self, condition):
        return lambda number: self.step.loss_scale.assign(np.inf if condition(number) else 1.0)


@pytest.fixture(scope="module")
def rig(scenes):
    return Rig(scenes)


@pytest.fixture(scope="module")
def unbroken(rig, tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken")
    rig.train(path)
    return path


def saved_steps(path):
    return [int(file.stem.removeprefix("step-")) for file in list_checkpoints(path / "checkpoints")]


def crash_at(step):
    def crash(number):
        if number == step:
            raise SystemError

    return crash


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 4), (signal.SIGTERM, 6), (signal.SIGTERM, 9)])
def test_a_signal_saves_first_and_the_run_ends_the_same(rig, unbroken, tmp_path, number, step):
    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt, match=f"saved after step {step}.*--resume"):
        rig.train(tmp_path, before_step=lambda behind: behind == step - 1 and os.kill(os.getpid(), number))
    assert saved_steps(tmp_path)[0] == step and signal.getsignal(number) is handler
    rig.train(tmp_path)
    assert_same_state(tmp_path, unbroken)


def test_a_resume_with_only_the_last_validation_left_saves_its_result(rig, unbroken, tmp_path):
    def fail_last(epoch):
        if epoch == 2:
            raise UserError("val.jpg: cut short")

    with pytest.raises(UserError, match=r"val\.jpg"):
        rig.train(tmp_path, validate=fail_last)
    assert saved_steps(tmp_path)[0] == 9
    rig.train(tmp_path)
    assert_same_state(tmp_path, unbroken)


@pytest.mark.parametrize(("minutes", "kept"), [(0, [5, 4]), (1e6, [3])])
def test_checkpoints_are_written_by_time_and_by_epoch(rig, tmp_path, minutes, kept):
    with pytest.raises(SystemError):
        rig.train(tmp_path, {"machine.checkpoint_minutes": minutes}, crash_at(5))
    assert saved_steps(tmp_path) == kept


def test_the_best_weights_outlive_a_crash_and_later_worse_epochs(rig, tmp_path):
    seen = {}

    def look(epoch):
        seen[epoch + 1] = rig.step.averaged.get_weights()

    with pytest.raises(SystemError):
        rig.train(tmp_path, {"machine.checkpoint_minutes": 0}, crash_at(8), look)
    progress = rig.train(tmp_path, validate=look)
    assert (progress.best_epoch, progress.best_score) == (2, 0.9)
    best = [progress.best_weights[path] for path in rig.step.averaged_weights]
    assert all(map(np.array_equal, best, seen[2], strict=True))
    assert not all(map(np.array_equal, best, seen[3], strict=True))


def test_a_full_disk_keeps_the_last_good_state(rig, unbroken, tmp_path, room_for):
    with pytest.raises(SystemError):
        rig.train(tmp_path, before_step=crash_at(4))
    with pytest.raises(UserError, match=r"safetensors could not be written.*Make room"), room_for(1 << 20):
        rig.train(tmp_path)
    assert [file.name for file in (tmp_path / "checkpoints").iterdir()] == ["step-000000003.safetensors"]
    rig.train(tmp_path)
    assert_same_state(tmp_path, unbroken)


def test_a_photo_that_turns_unreadable_is_named_and_nothing_is_lost(rig, unbroken, tmp_path):
    run, copy = tmp_path / "run", shutil.copy(rig.photos[0].path, tmp_path / "photo.jpg")
    photos = [replace(rig.photos[0], path=copy), *rig.photos[1:]]
    with pytest.raises(SystemError):
        rig.train(run, before_step=crash_at(3))
    os.truncate(copy, 700)
    with pytest.raises(UserError, match=r"photo\.jpg: cut short.*--resume") as caught:
        rig.train(run, photos=photos)
    assert "\n" not in str(caught.value)
    shutil.copy(rig.photos[0].path, copy)
    rig.train(run, photos=photos)
    assert_same_state(run, unbroken)


def test_a_gradient_that_is_not_finite_changes_no_weight_and_is_counted(rig, tmp_path):
    guarded = [*rig.step.detector.network.trainable_variables, *rig.step.averaged.weights]
    guarded += [variable for path, variable in rig.step.state.items() if "optimizer/" in path]
    seen = {}

    def before_step(number):
        if number in (4, 5, 6):
            seen[number] = [variable.numpy().tobytes() for variable in guarded]
        rig.overflow_at(lambda number: number == 4)(number)

    progress = rig.train(tmp_path, before_step=before_step)
    assert seen[4] == seen[5] != seen[6]
    assert [row["skipped_steps"] for row in progress.history] == [0, 1, 0]
    assert all(np.isfinite(row["loss"]) for row in progress.history)


@pytest.mark.parametrize(
    ("epochs", "overflows", "stopped_by"),
    [(30, lambda step: step > 2, 18), (30, lambda step: step % 4, 21), (2, lambda step: step > 1, 6)],
    ids=["every step", "most steps", "most of a short run"],
)
def test_a_run_that_mostly_skips_stops_with_advice(rig, tmp_path, epochs, overflows, stopped_by):
    with pytest.raises(UserError, match=r"diverged: by step (\d+).*train\.rate") as caught:
        rig.train(tmp_path, {"train.epochs": epochs}, rig.overflow_at(overflows))
    assert int(str(caught.value).split("step ")[1].split(",")[0]) <= stopped_by + 3
    assert all(np.isfinite(weights).all() for weights in rig.step.detector.network.get_weights())


def test_a_loss_scale_from_float16_is_dropped_in_float32(rig):
    rig.step.loss_scale.assign(4096.0)
    rig.step.adapt_loss_scale()
    assert rig.step.loss_scale.numpy() == 1


def test_callbacks_that_only_watch_hear_every_step_and_change_nothing(rig, unbroken, tmp_path):
    heard = []
    hooks = ("on_epoch_begin", "on_train_batch_begin", "on_train_batch_end", "on_epoch_end")
    watcher = keras.callbacks.LambdaCallback(
        **{hook: lambda index, logs, hook=hook: heard.append((hook, index, "loss" in logs)) for hook in hooks}
    )
    rig.train(tmp_path, callbacks=[watcher])
    steps = [(hook, index, hook.endswith("end")) for index in range(3) for hook in hooks[1:3]]
    assert heard == [call for epoch in range(3) for call in ((hooks[0], epoch, False), *steps, (hooks[3], epoch, True))]
    assert_same_state(tmp_path, unbroken)


def test_early_stopping_ends_the_run_for_good(rig, tmp_path):
    stopping = keras.callbacks.EarlyStopping("val_map50", mode="max", patience=2)
    for callbacks in ([stopping], ()):
        progress = rig.train(tmp_path, {"train.epochs": 50}, callbacks=callbacks)
        assert (progress.stopped_early, progress.step, progress.best_epoch, saved_steps(tmp_path)[0]) == (
            True,
            12,
            2,
            12,
        )


def test_the_epoch_at_which_a_callback_stops_is_validated(rig, tmp_path):
    stopping = keras.callbacks.EarlyStopping("loss", min_delta=100, patience=1)
    progress = rig.train(tmp_path, {"train.epochs": 50, "train.validate_every": 10}, callbacks=[stopping])
    assert [row["val_map50"] for row in RunFolder(tmp_path).read_history()] == ["0.2", "0.9"]
    assert progress.best_epoch == 2


def test_a_callback_scales_the_learning_rate_also_across_a_resume(rig, tmp_path):
    def scheduler():
        return [keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2 if epoch == 1 else rate)]

    plain = Schedule(rig.config, len(rig.photos))
    rates = [row["rate"] for row in rig.train(tmp_path / "whole", callbacks=scheduler()).history]
    assert rates == pytest.approx([plain.rate(2), plain.rate(5) / 2, plain.rate(8) / 2])
    assert rig.step.rate_scale.numpy() == 0.5
    with pytest.raises(SystemError):
        rig.train(tmp_path / "broken", {"machine.checkpoint_minutes": 0}, crash_at(4), callbacks=scheduler())
    failing = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rig.train(tmp_path / "broken", callbacks=[*scheduler(), failing])
    rig.train(tmp_path / "broken", callbacks=scheduler())
    assert_same_state(tmp_path / "broken", tmp_path / "whole")


def test_a_callback_that_fails_loses_nothing(rig, unbroken, tmp_path):
    with pytest.raises(ZeroDivisionError):
        rig.train(tmp_path, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: 1 / (epoch - 1))])
    assert saved_steps(tmp_path)[0] == 6
    rig.train(tmp_path)
    assert_same_state(tmp_path, unbroken)
