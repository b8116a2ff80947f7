"""Every public layer honours the arguments that it inherits, or refuses them, and survives saving."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfdefect import layers

MAPS = tf.constant(np.random.default_rng(0).normal(1, 2, (3, 8, 8, 8)), tf.float32)
MASK = tf.constant(np.random.default_rng(1).random((3, 8, 8)) < 0.5)

# Arguments that take each layer's fast path. A case changes them.
FAST = {
    layers.DepthwiseConv: {"kernel_size": 3, "padding": "same", "use_bias": False},
    layers.DilatedConv: {"filters": 4, "kernel_size": 3, "padding": "same", "dilation_rate": 2},
    layers.BatchNorm: {"momentum": 0.95, "epsilon": 1e-5},
    layers.LayerNorm: {"epsilon": 1e-5},
}
ANY_LAYER = [{}, {"dtype": "float64"}, {"dtype": "mixed_float16"}]
CONVOLUTION = [
    {"kernel_size": 2},
    {"kernel_size": (3, 5)},
    {"kernel_size": 2, "padding": "valid"},
    {"dilation_rate": (2, 1)},
    {"strides": 2, "dilation_rate": 1},
    {"strides": 2, "dilation_rate": 1, "padding": "valid"},
    {"data_format": "channels_first"},
    {"activation": "softmax"},
]
NORM = [{"axis": 1}, {"axis": 3, "epsilon": 0.5}, {"center": False}, {"scale": False}, {"dtype": "float16"}]
CHANGES = {
    layers.DepthwiseConv: [*CONVOLUTION, {"dilation_rate": 2}, {"depth_multiplier": 2}, {"use_bias": True}],
    layers.DilatedConv: [
        *CONVOLUTION,
        {"padding": "valid"},
        {"groups": 2},
        {"use_bias": False},
        {"lora_rank": 2},
    ],
    layers.BatchNorm: [*NORM, {"momentum": 0.5}, {"renorm": True}, {"synchronized": True}, {"trainable": False}],
    layers.LayerNorm: [*NORM, {"axis": (1, 2, 3)}, {"rms_scaling": True}],
}
EXAMPLES = {
    layers.BatchNorm: {"axis": 1, "epsilon": 0.5},
    layers.BilinearResize: {"side": 5},
    layers.ChannelGate: {"ratio": 2, "use_max": True, "form": "residual"},
    layers.DepthwiseConv: {"kernel_size": 3, "dilation_rate": 2},
    layers.DilatedConv: {"filters": 4, "kernel_size": 3, "dilation_rate": 2},
    layers.L2Norm: {"initial_scale": 3},
    layers.LayerNorm: {"axis": 1, "epsilon": 0.5},
    layers.PatchMerge: {},
    layers.SpatialGate: {"form": "identity"},
    layers.WindowAttention: {"heads": 2, "window": 3, "shifted": True},
}


@pytest.fixture(autouse=True)
def fast_depthwise(monkeypatch):
    monkeypatch.setattr("tfdefect.layers.depthwise.compiling_with_xla", lambda: True)


def randomised(layer, shape=MAPS.shape):
    layer.build(tuple(shape))
    random = np.random.default_rng(0)
    layer.set_weights([random.uniform(0.1, 0.5, weight.shape) for weight in layer.weights])
    return layer


def forward(layer, inputs, **call_arguments):
    """Outputs in training, then in inference, which shows what training left in the moving statistics."""
    return [layer(inputs, training=training, **call_arguments) for training in (True, False)]


def gradients(layer, inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        loss = tf.reduce_mean(tf.sin(layer(inputs, training=True))) + sum(layer.losses)
    return tape.gradient(loss, [inputs, *layer.trainable_weights])


def assert_equals_keras(cls, changes, run=forward, inputs=MAPS, shape=None, **call_arguments):
    """`run` gives the same for `cls`, eagerly and under XLA for inputs of `shape`, as for its Keras parent."""

    def runner(layer_class):
        layer = randomised(layer_class(**FAST[cls] | changes), inputs.shape)
        return lambda inputs: run(layer, inputs, **call_arguments)

    expected, signature = runner(cls.__base__)(inputs), [tf.TensorSpec(shape or inputs.shape)]
    compiled = tf.function(runner(cls), input_signature=signature, jit_compile=True, autograph=False)
    tolerance = {None: 1e-4, "float64": 1e-6, "float16": 2e-2, "mixed_float16": 2e-2}[changes.get("dtype")]
    if cls is layers.BatchNorm and run is forward:
        tolerance += 2e-3  # its moving variance is the unbiased one
    for function in (runner(cls), compiled):
        for ours, theirs in zip(function(inputs), expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.filterwarnings("ignore:You passed `rms_scaling")
@pytest.mark.parametrize(
    ("cls", "changes"),
    [
        pytest.param(cls, changes, id=f"{cls.__name__}{changes}")
        for cls in FAST
        for changes in (*ANY_LAYER, *CHANGES[cls])
    ],
)
def test_inherited_arguments_give_kerass_results(cls, changes):
    assert_equals_keras(cls, changes)


@pytest.mark.parametrize("cls", FAST)
def test_the_fast_paths_give_kerass_gradients(cls):
    assert_equals_keras(cls, {"activity_regularizer": "l2"}, gradients)


@pytest.mark.parametrize("cls", FAST)
def test_height_and_width_may_be_unknown_when_traced(cls):
    assert_equals_keras(cls, {}, shape=(None, None, None, 8))


def test_depthwise_convolution_compiles_in_a_function_of_the_users(monkeypatch):
    monkeypatch.setattr("tfdefect.layers.depthwise.compiling_with_xla", lambda: False)
    assert_equals_keras(layers.DepthwiseConv, {}, gradients)


def test_depthwise_convolution_honours_unequal_strides_under_xla():
    ours = randomised(layers.DepthwiseConv(3, strides=(1, 2), use_bias=False))
    expected = randomised(keras.layers.DepthwiseConv2D(3, use_bias=False))(MAPS)[:, :, ::2]
    np.testing.assert_allclose(tf.function(ours, jit_compile=True, autograph=False)(MAPS), expected, atol=1e-5)


def test_batch_norm_honours_a_mask():
    assert_equals_keras(layers.BatchNorm, {}, mask=MASK)


@pytest.mark.parametrize("cls", [layers.BatchNorm, layers.LayerNorm])
def test_norms_take_vectors(cls):
    assert_equals_keras(cls, {}, inputs=MAPS[:, 0, 0])


@pytest.mark.parametrize("cls", [layers.BatchNorm, layers.LayerNorm])
def test_norms_refuse_a_positional_argument_which_keras_would_take_for_the_axis(cls):
    with pytest.raises(TypeError, match="positional"):
        cls(1)


@pytest.mark.parametrize("cls", [layers.BatchNorm, layers.BilinearResize, layers.L2Norm, layers.LayerNorm])
def test_integer_input_is_not_rounded(cls):
    layer, integers = randomised(cls(**FAST.get(cls, EXAMPLES[cls]))), tf.cast(MAPS, tf.int32)
    np.testing.assert_allclose(layer(integers), layer(tf.cast(integers, tf.float32)), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "float16", "mixed_bfloat16"])
@pytest.mark.parametrize("cls", [cls for cls in EXAMPLES if cls not in FAST])
def test_the_other_layers_honour_dtype(cls, dtype):
    layer = randomised(cls(**EXAMPLES[cls], dtype=dtype))
    outputs = layer(MAPS / 8)
    assert outputs.dtype == layer.compute_dtype
    np.testing.assert_allclose(tf.cast(outputs, tf.float32), randomised(cls(**EXAMPLES[cls]))(MAPS / 8), 0.03, 0.01)


@pytest.mark.parametrize(
    ("layer", "inputs", "message"),
    [
        (layers.PatchMerge(), MAPS[:2, :3], "even height and width"),
        (layers.WindowAttention(3), MAPS, "3 heads cannot share 8 channels"),
    ],
)
def test_what_cannot_be_honoured_is_refused(layer, inputs, message):
    with pytest.raises(ValueError, match=message):
        layer(inputs)


def test_every_public_layer_reloads_in_safe_mode(tmp_path):
    assert sorted(cls.__name__ for cls in EXAMPLES) == sorted(layers.__all__)
    inputs = keras.Input(MAPS.shape[1:])
    model = keras.Model(inputs, [randomised(cls(**arguments))(inputs) for cls, arguments in EXAMPLES.items()])
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    assert list(map(type, reloaded.layers)) == list(map(type, model.layers))
    for found, expected in zip(reloaded(MAPS), model(MAPS), strict=True):
        np.testing.assert_array_equal(found, expected)
