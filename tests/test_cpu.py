"""The choice of oneDNN for each kind of processor, and the kernels that it then runs."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfdefect
from tests.support.onednn import assert_no_reference_kernel, needs_avx2
from tests.support.small_run import command_line
from tfdefect import cpu
from tfdefect.layers.attention import SpatialGate
from tfdefect.models.halving import halve_convolutions

AVX2, AVX512 = ["X86_V3"], ["X86_V3", "X86_V4"]


@pytest.mark.parametrize(
    ("machine", "features", "given", "in_a_command", "in_a_program"),
    [
        ("x86_64", AVX512, {}, "1", None),
        ("x86_64", ["AVX2", "AVX512F", "AVX512_SKX"], {}, "1", None),  # as NumPy named them before 2.4
        ("x86_64", AVX2, {}, "1", "0"),
        ("AMD64", ["AVX", "AVX2"], {}, "1", "0"),
        ("x86_64", AVX512, {"ONEDNN_MAX_CPU_ISA": "avx2_vnni"}, "1", "0"),
        ("x86_64", AVX512, {"DNNL_MAX_CPU_ISA": "AVX"}, "0", "0"),
        ("x86_64", [], {}, "0", "0"),
        ("aarch64", ["ASIMDHP"], {}, None, None),
        ("x86_64", AVX2, {cpu.ONEDNN_SWITCH: "1"}, "1", "1"),
        ("x86_64", AVX512, {cpu.ONEDNN_SWITCH: "0"}, "0", "0"),
    ],
)
def test_onednn_is_on_only_where_it_gains(monkeypatch, machine, features, given, in_a_command, in_a_program):
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr(np, "show_config", lambda _: {"SIMD Extensions": {"baseline": [], "found": features}})
    for own_process, expected in ((True, in_a_command), (False, in_a_program)):
        monkeypatch.setattr(os, "environ", dict(given))
        cpu.choose_onednn(own_process=own_process)
        assert os.environ.get(cpu.ONEDNN_SWITCH) == expected


@pytest.mark.parametrize("seed", range(24))
def test_a_convolution_in_halves_gives_the_same_values(seed):
    random = np.random.default_rng(seed)
    kernel, stride, padding = random.integers(1, 8), random.integers(1, 5), random.choice(["same", "valid"])
    image = random.standard_normal((1, kernel + random.integers(30), kernel + 2, 3), np.float32)
    inputs = keras.Input(image.shape[1:])
    features = keras.layers.Conv2D(2, int(kernel), int(stride), str(padding), activation="tanh")(inputs)
    model = keras.Model(inputs, [features, SpatialGate()(features)])
    for found, expected in zip(halve_convolutions(model)(image), model(image), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_network_in_halves_gives_the_same_gradients():
    config = tfdefect.preset("demo").with_settings({"model.size": (64, 96)})
    network, image = tfdefect.build_cstd(2, config.model), tf.random.stateless_uniform((1, 64, 96, 3), (0, 0), 0, 255)

    def gradient(model):
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_sum(values**2) for values in model(image, training=True).values())
        return np.concatenate([np.ravel(part) for part in tape.gradient(loss, network.trainable_weights)])

    expected = gradient(network)
    assert np.linalg.norm(gradient(halve_convolutions(network)) - expected) < 1e-3 * np.linalg.norm(expected)


@needs_avx2
def test_a_run_meets_no_reference_kernel_with_one_photo_a_pass_and_one_left_over(tmp_path):
    scenes = tfdefect.write_demo_scenes(tmp_path / "scenes", train=4, val=5, test=0, size=(128, 96))
    settings = {"train.epochs": 1, "train.batch_size": 1}
    assert_no_reference_kernel("train.py", *command_line(scenes, tmp_path / "run", settings))
