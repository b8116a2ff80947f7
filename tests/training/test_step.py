import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.batches import small_step, targets_of, two_object_batch
from tfdefect.config import preset
from tfdefect.config.sections import TrainSettings
from tfdefect.detectors import build_detector
from tfdefect.inference.nms import multiclass_nms
from tfdefect.models.ssd import build_ssd
from tfdefect.ops.assigners import assign_atss, assign_by_iou
from tfdefect.ops.boxes import iou
from tfdefect.ops.xla import compile_function, compiling_with_xla
from tfdefect.training.optimizer import Optimizer
from tfdefect.training.schedule import Schedule

STILL = {f"augment.{name}": 0 for name in type(preset("cstd").augment).model_fields}


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_optimisers_equal_kerass_and_can_be_switched_off(name):
    ours, theirs = (keras.Variable(np.float32([1, -2, 3]), name="kernel") for _ in range(2))
    optimizer = Optimizer([ours], TrainSettings(optimizer=name, weight_decay=0.1))
    adam = name == "adamw"
    reference = (
        keras.optimizers.AdamW(0.1, 0.1, epsilon=1e-8) if adam else keras.optimizers.SGD(0.1, 0.9, nesterov=True)
    )
    for gradient in np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32):
        optimizer.apply([gradient], tf.constant(0.1), tf.constant(1.0))
        optimizer.apply([gradient * 7], tf.constant(0.1), tf.constant(0.0))
        reference.apply([gradient if adam else gradient + 0.1 * theirs.numpy()], [theirs])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4)


def test_the_ssd_schedule_is_the_papers():
    schedule = Schedule(preset("ssd"), photos=160)
    assert [schedule.frozen(step) for step in (0, 499, 500)] == [True, True, False]
    rates = [schedule.rate(step) for step in (14, 30, 2499)]
    assert schedule.steps == 2500 and rates == pytest.approx([1e-3, 2e-3, 2e-5])


def test_ssd_has_the_papers_maps_and_first_loss():
    config = preset("ssd").with_settings({"model.pretrained": False})
    network = build_ssd(2, config.model)
    shapes = [network.get_layer(f"F{index}").output.shape[1:] for index in (1, 2, 3, 4)]
    assert shapes == [(side, side, 256) for side in (150, 75, 38, 19)]
    for variable in network.weights:
        if variable.path.startswith(("boxes_", "classes_")) and variable.name == "kernel":
            variable.assign(tf.zeros(variable.shape))
    detector = build_detector(config, 2, network)
    outputs = network(tf.zeros((1, 300, 300, 3)))
    assert outputs["classes"].shape == (1, 8732, 3)
    losses, positives = detector.losses(outputs, targets_of([[[149, 149, 151, 151]]]), 0)
    assert positives == 20  # the smallest anchors that hold it: 2 × 2 squares, and 4 × 2 of each oblong
    expected = 4 * (-20 * 0.25 * 0.995**2 * math.log(0.005) - 8712 * 0.75 * 0.01**2 * math.log(0.99))
    assert float(losses["class_loss"]) == pytest.approx(expected, rel=1e-3)


def test_cstd_first_loss_and_ignored_regions():
    detector = small_step("demo", {"loss.confidence_target": "binary"}).detector
    count = len(detector.anchors)
    outputs = {
        "boxes": tf.zeros((1, count, 4)),
        "classes": tf.zeros((1, count, 2)),
        "confidence": tf.zeros((1, count, 1)),
    }
    losses, positives = detector.losses(outputs, targets_of([[[3, 3, 5, 5]]]), 0)
    positives, cost = float(positives), 1 + 1 / (1 + math.exp(4 - 64 / (5 * 2)))
    assert float(losses["class_loss"]) == pytest.approx(positives * cost * 0.25 * math.log(2))
    assert float(losses["confidence_loss"]) == pytest.approx((count + positives * (cost - 1)) * math.log(2), rel=1e-5)
    half_ignored, _ = detector.losses(outputs, targets_of([[[0, 0, 32, 64]]], valid=False, ignore=True), 0)
    assert float(half_ignored["confidence_loss"]) == pytest.approx(count / 2 * math.log(2), rel=1e-5)


def test_the_whole_step_compiles_once_with_xla_and_empty_batches_teach_background():
    step = small_step("demo", {"machine.xla": True, "loss.iou_epochs": 2, "train.epochs": 10})
    schedule, batch = Schedule(step.config, photos=4), two_object_batch((64, 64), valid=False)
    losses = [float(step(batch, schedule.at(number))) for number in range(schedule.steps)]
    assert np.isfinite(losses).all() and 0 < losses[-1] < 0.8 * losses[0]
    function = step.phases[False]
    assert function.experimental_get_tracing_count() == 1
    assert (
        "convolution"
        in function.experimental_get_compiler_ir(batch, tf.nest.map_structure(tf.constant, schedule.at(0)))()
    )


@pytest.mark.slow
def test_a_step_of_real_size_repeats_bit_for_bit_while_operations_run_side_by_side():
    step = small_step("cstd-lite", {"model.size": 384, "machine.xla": False})
    batch, start, results = two_object_batch((384, 384)), [variable.numpy() for variable in step.state.values()], set()
    for _ in range(12):
        for variable, value in zip(step.state.values(), start, strict=True):
            variable.assign(value)
        with tf.device("CPU:0"):
            step(batch, Schedule(step.config, photos=2).at(1))
        results.add(b"".join(variable.numpy().tobytes() for variable in step.state.values()))
    assert len(results) == 1


@pytest.mark.parametrize("name", ["demo", pytest.param("ssd", marks=pytest.mark.slow)])
def test_frozen_weights_stay_bit_identical_and_move_once_released(name):
    step = small_step(name, {"train.frozen_share": 0.5, "train.epochs": 4})
    schedule, batch = Schedule(step.config, photos=2), two_object_batch(step.config.model.size)
    backbone, head = step.detector.backbone, step.detector.network.get_layer("boxes_0")
    before, head_before = backbone.get_weights(), head.get_weights()[0]
    for number, frozen in enumerate([True, True, False]):
        step(batch, schedule.at(number), schedule.frozen(number))
        assert {np.array_equal(*pair) for pair in zip(before, backbone.get_weights(), strict=True)} == {frozen}
        assert not np.array_equal(head_before, head.get_weights()[0])


@pytest.mark.parametrize(  # cstd-plus has demo's losses, and ssd-baseline is fitted in test_fit.py
    "name", ["demo", *(pytest.param(name, marks=pytest.mark.slow) for name in ("cstd", "cstd-lite", "ssd"))]
)
def test_each_recipe_overfits_a_few_images(name):
    ssd = name.startswith("ssd")
    recipe = {
        "train.optimizer": "adamw",
        "train.rate": 2e-4 if ssd else 2e-3,
        "train.average": 0,
        "train.epochs": 50 if ssd else 120,
    }
    if name == "cstd":  # test_backbones.py checks Swin-T's gradients
        recipe |= {"model.backbone": "tiny", "model.neck_width": 24, "model.neck_depth": 1, "model.head_width": 32}
    step = small_step(name, STILL | recipe | {"machine.precision": "auto", "train.backbone_rate": 0.1})
    size = step.config.model.size
    schedule, batch = Schedule(step.config, photos=2), two_object_batch(size)
    for number in range(schedule.steps):
        step(batch, schedule.at(number), frozen=ssd)
    boxes, scores = build_detector(step.config, 2, step.averaged).dense(batch.images)
    for index in range(2):
        found = multiclass_nms(boxes[index].numpy(), scores[index].numpy(), np.float32(size), 0.05, 0.5, 10)
        for label in range(2):
            assert iou(found[found.labels == label].boxes[0], batch.targets.boxes[index, label]) > 0.5


def test_the_update_is_clipped_scaled_and_averaged():
    plain_sgd = {"train.optimizer": "sgd", "train.momentum": 0, "train.weight_decay": 0, "train.clip_norm": 0.01}
    step = small_step("demo", plain_sgd | {"machine.xla": False})
    network, rate = step.detector.network, np.float32(1)
    settings = Schedule(step.config, photos=2).at(0)._replace(rate=rate, backbone_rate=rate, average=np.float32(0.75))
    for scale in (1.0, 0.5):
        step.rate_scale.assign(scale)
        before, averages = [weight.numpy() for weight in network.trainable_weights], step.averaged.get_weights()
        step(two_object_batch((64, 64)), settings)
        moved = [weight.numpy() - old for weight, old in zip(network.trainable_weights, before, strict=True)]
        assert float(tf.linalg.global_norm(moved)) == pytest.approx(0.01 * scale, rel=1e-3)
        for old, weight, new in zip(averages, network.get_weights(), step.averaged.get_weights(), strict=True):
            np.testing.assert_allclose(new, 0.75 * old + 0.25 * weight, rtol=1e-6, atol=1e-7)


def test_the_average_forgets_early_weights_and_mosaics_end_before_the_run():
    config = preset("demo").with_settings({"train.epochs": 1000, "augment.mosaic": 0.5, "augment.settle": 0.25})
    schedule = Schedule(config, photos=8)
    assert [schedule.at(step).average for step in (0, 10, 999)] == pytest.approx([0.1, 0.55, 0.99])
    assert [schedule.at(step).mosaic for step in (0, 749, 750, 999)] == [0.5, 0.5, 0, 0]


@pytest.mark.parametrize("xla", [False, True])
def test_iou_matching_gives_way_to_atss(xla):
    config = preset("demo").with_settings({"model.size": 64, "loss.iou_epochs": 2})
    detector, targets = build_detector(config, 2), two_object_batch((64, 64)).targets
    by_iou = np.sum(assign_by_iou(targets.boxes, targets.valid, detector.anchors) >= 0)
    by_atss = np.sum(assign_atss(targets.boxes, targets.valid, detector.levels) >= 0)
    outputs = detector(tf.zeros((2, 64, 64, 3)))
    positives = compile_function(lambda epoch: detector.losses(outputs, targets, epoch)[1], xla)
    assert by_iou != by_atss
    assert [positives(tf.constant(epoch)) for epoch in range(4)] == [by_iou, by_iou, by_atss, by_atss]


def test_layers_learn_whether_xla_will_compile_them():
    def flag():
        return tf.constant(compiling_with_xla())

    assert compile_function(flag, True)() and not compile_function(flag, False)() and not compiling_with_xla()
