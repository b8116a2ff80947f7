"""Several devices in one process, on two logical CPU devices."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from tests.support.processes import alone, train_command, use_two_cpu_devices
from tests.support.small_run import SETTINGS, command_line
from tfdefect.config import preset
from tfdefect.config.sections import AugmentSettings
from tfdefect.datasets import load_dataset
from tfdefect.layers.norm import BatchNorm
from tfdefect.pipeline.loader import training_batches
from tfdefect.pipeline.views import Views
from tfdefect.run_folder import RunFolder
from tfdefect.training.distributed.devices import choose_devices
from tfdefect.training.resolve import describe_model, resolve_config
from tfdefect.training.schedule import Schedule
from tfdefect.training.step import TrainStep
from tfdefect.training.trainer import build_step

pytestmark = pytest.mark.slow


def worst_error(updates, expected):
    """Relative, of the weight tensor that agrees least."""
    return max(np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-3) for a, b in zip(updates, expected, strict=True))


def compare_updates(scenes):
    use_two_cpu_devices()
    normalise = BatchNorm.call
    BatchNorm.call = lambda layer, inputs, training=None: normalise(layer, inputs, training=False)
    dataset = load_dataset(scenes)
    # Without momentum, decay or clipping an update is proportional to the gradient, so a wrong scale would show.
    # The rate lifts the smallest updates far above the rounding of their weights.
    plain = {"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "clip_norm": 1e9, "rate": 1e6, "warmup_epochs": 0}
    config = resolve_config(preset("demo").with_settings(SETTINGS | {"train": plain}), dataset)
    config = config.model_copy(update={"augment": AugmentSettings()})
    batch = next(iter(training_batches(Views(dataset.splits["train"], config), 4, seed=0)))
    batch = batch._replace(extents=tf.fill([4, 2], 64.0))  # or each photo is placed at random in its padding
    half_empty = batch.targets._replace(valid=batch.targets.valid & [[True], [True], [False], [False]])
    batches = batch, batch._replace(targets=half_empty)

    def updates(devices, passes):
        step = build_step(config.with_settings({"train.accumulate": passes}), describe_model(config, dataset), devices)
        network, start = step.detector.network, step.detector.network.get_weights()
        for each in batches:
            network.set_weights(start)
            loss = float(step(each, Schedule(config, 12).at(0)))
            yield loss, [new - old for new, old in zip(network.get_weights(), start, strict=True)]

    two = choose_devices(config)
    assert two.strategy.num_replicas_in_sync == 2
    one = replace(two, strategy=tf.distribute.get_strategy())
    expected = list(updates(one, passes=1))
    assert worst_error(expected[0][1], expected[1][1]) > 0.1
    for devices, passes in ((two, 1), (one, 2), (two, 2)):
        for (loss, update), (expected_loss, expected_update) in zip(updates(devices, passes), expected, strict=True):
            error = worst_error(update, expected_update)
            print(f"{devices}, {passes} pass(es): relative error {error:.1e}")
            assert loss == pytest.approx(expected_loss, rel=1e-5) and error < 1e-3


def test_replicas_and_passes_give_the_update_of_one_device_also_where_one_has_no_boxes(scenes, tmp_path):
    ended = alone(tmp_path, compare_updates, scenes)
    print(ended.output)
    assert ended.code == 0, ended.output


def overflow_once_and_watch_the_replicas():
    take_step = TrainStep.__call__

    def copies(step):
        weights = [variable.value for variable in step.detector.network.trainable_variables]
        return [np.concatenate([weight.values[n].numpy().ravel() for weight in weights]) for n in range(2)]

    def watched(step, batch, settings, frozen):
        overflows, scale, before = settings.seed[1] == 1, step.loss_scale.numpy(), copies(step)[0]
        if overflows:
            step.loss_scale.assign(2.0**40)
        loss = take_step(step, batch, settings, frozen)
        first, second = copies(step)
        assert np.array_equal(first, second) and np.isfinite(first).all()
        assert np.array_equal(first, before) == overflows
        if overflows:
            assert step.loss_scale.numpy() == 2.0**39
            step.loss_scale.assign(scale)
        return loss

    TrainStep.__call__ = watched


def test_float16_xla_and_mirroring_work_together(scenes, tmp_path):
    run = RunFolder(tmp_path / "run")
    settings = {"machine.precision": "float16", "machine.xla": True, "train.epochs": 2}
    preparations = use_two_cpu_devices, overflow_once_and_watch_the_replicas
    ended = alone(tmp_path, train_command, command_line(scenes, run.path, settings), *preparations)
    assert ended.code == 0 and "on 2 × CPU, float16, XLA" in ended.output, ended.output
    assert [row["skipped_steps"] for row in run.read_history()] == ["1", "0"]
    assert run.saved_model.is_dir()
