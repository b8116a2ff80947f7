import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.signal import correlate2d
from scipy.special import expit

from tfdefect.layers.attention import ChannelGate, SpatialGate
from tfdefect.layers.depthwise import DepthwiseConv
from tfdefect.layers.dilated import DilatedConv
from tfdefect.layers.norm import BatchNorm, L2Norm
from tfdefect.layers.resize import BilinearResize

MAPS = np.random.default_rng(0).normal(1, 2, (4, 9, 9, 32)).astype(np.float32)


@pytest.mark.parametrize("use_max", [False, True])
def test_channel_gate(use_max):
    gate = ChannelGate(use_max=use_max)
    output = gate(MAPS)
    squeeze, excite = gate.get_weights()
    pooled = [MAPS.mean(axis=(1, 2)), MAPS.max(axis=(1, 2))][: 1 + use_max]
    assert squeeze.shape == (32, 2)
    np.testing.assert_allclose(
        output[:, 0, 0], expit(sum(np.maximum(p @ squeeze, 0) @ excite for p in pooled)), atol=1e-5
    )


def test_spatial_gate():
    gate = SpatialGate()
    output, (kernel,) = gate(MAPS), gate.get_weights()
    pooled = MAPS[0].mean(axis=-1), MAPS[0].max(axis=-1)
    expected = expit(sum(correlate2d(plane, kernel[..., index, 0], "same") for index, plane in enumerate(pooled)))
    np.testing.assert_allclose(output[0, ..., 0], expected, atol=1e-5)


@pytest.mark.parametrize("kind", [ChannelGate, SpatialGate])
@pytest.mark.parametrize(("form", "offset", "scale"), [("identity", 0, 2), ("residual", 1, 1)])
def test_a_gate_starts_uniform_and_can_learn(kind, form, offset, scale):
    gate, plain = kind(form=form), kind()
    plain(MAPS), gate(MAPS)
    gate.set_weights([np.abs(kernel) for kernel in gate.get_weights()])  # so that no hidden unit is off by chance
    with tf.GradientTape() as tape:
        weights = gate(MAPS)
    assert (weights.numpy() == offset + scale / 2).all()
    assert np.abs(tape.gradient(weights, gate.weights[-1].value)).max() > 0
    gate.set_weights(plain.get_weights())
    np.testing.assert_allclose(gate(MAPS), offset + scale * plain(MAPS), atol=1e-6)


def test_l2_norm_gives_each_position_the_learned_length():
    np.testing.assert_allclose(np.linalg.norm(L2Norm()(MAPS), axis=-1), 20, rtol=1e-5)


def test_bilinear_resize_equals_tensorflows():
    np.testing.assert_allclose(BilinearResize(17)(MAPS), tf.image.resize(MAPS, (17, 17)), atol=1e-4)


def test_batch_norm_equals_kerass():
    ours, theirs = BatchNorm(), keras.layers.BatchNormalization(momentum=0.95, epsilon=1e-5)
    for training in (True, False):
        np.testing.assert_allclose(ours(MAPS, training=training), theirs(MAPS, training=training), rtol=1e-3, atol=1e-4)


def test_batch_norm_does_not_remember_a_non_finite_batch():
    layer = BatchNorm()
    layer(MAPS * np.inf, training=True)
    assert (layer.moving_mean.numpy() == 0).all() and (layer.moving_variance.numpy() == 1).all()


@pytest.mark.parametrize(("side", "stride", "padding"), [(5, 1, "same"), (3, 2, "valid")])
def test_depthwise_convolution_is_the_same_under_xla(monkeypatch, side, stride, padding):
    layer = DepthwiseConv(side, stride, padding, use_bias=False)
    expected, compiled = layer(MAPS), tf.function(layer, jit_compile=True)
    monkeypatch.setattr("tfdefect.layers.depthwise.compiling_with_xla", lambda: True)
    np.testing.assert_allclose(compiled(MAPS), expected, atol=1e-5)
    assert "convolution(" not in compiled.experimental_get_compiler_ir(MAPS)()


def test_dilated_convolution_trains_as_it_predicts():
    layer = DilatedConv(5, 3, padding="same", dilation_rate=4, activation="relu", bias_initializer="random_normal")
    maps, results = tf.constant(MAPS[:, :7]), []
    for training in (False, True):
        with tf.GradientTape() as tape:
            tape.watch(maps)
            outputs = layer(maps, training=training)
            loss = tf.reduce_mean(outputs**2)
        results.append([outputs, *tape.gradient(loss, [maps, *layer.weights])])
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_layers_reload(tmp_path):
    images = keras.Input(MAPS.shape[1:])
    layers = ChannelGate(8, True), SpatialGate(), L2Norm(3), BatchNorm(epsilon=0.5), BilinearResize(5), DepthwiseConv(3)
    model = keras.Model(images, [layer(images) for layer in layers])
    model.save(tmp_path / "model.keras")
    for found, expected in zip(keras.saving.load_model(tmp_path / "model.keras")(MAPS), model(MAPS), strict=True):
        np.testing.assert_array_equal(found, expected)
