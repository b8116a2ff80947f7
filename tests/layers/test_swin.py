import keras
import numpy as np
import pytest
import tensorflow as tf

from tfdefect.layers.swin import LayerNorm, PatchMerge, WindowAttention, erf_gelu, relative_position_index


def randomised(layer, shape):
    layer.build(shape)
    random = np.random.default_rng(0)
    layer.set_weights([random.normal(0, 0.3, weight.shape) for weight in layer.weights])
    return layer


def attend_pixel_by_pixel(layer, features, shift):
    """The definition: a shifted grid cuts the padded map into cells, and each pixel attends within its cell."""
    qkv_kernel, qkv_bias, output_kernel, output_bias, table = layer.get_weights()
    height, width, channels = features.shape
    window = layer.window
    padded = np.pad(features, ((0, -height % window), (0, -width % window), (0, 0)))
    query, key, value = np.moveaxis((padded @ qkv_kernel + qkv_bias).reshape(-1, 3, layer.heads, channels // 2), 1, 0)
    positions = np.indices(padded.shape[:2]).reshape(2, -1).T
    cells = (positions - shift) // window
    table = table.reshape(2 * window - 1, 2 * window - 1, layer.heads)
    result = np.zeros((len(positions), channels))
    for pixel, position in enumerate(positions):
        peers = (cells == cells[pixel]).all(axis=1)
        rows, columns = (position - positions[peers] + window - 1).T
        weights = np.exp((key[peers] * query[pixel]).sum(-1) / np.sqrt(channels // 2) + table[rows, columns])
        result[pixel] = np.einsum("ph,phc->hc", weights / weights.sum(0), value[peers]).ravel()
    return (result @ output_kernel + output_bias).reshape(padded.shape)[:height, :width]


@pytest.mark.parametrize(
    ("size", "shifted", "shift"),
    [((7, 14), False, (0, 0)), ((9, 16), False, (0, 0)), ((9, 16), True, (3, 3)), ((5, 9), True, (0, 3))],
)
def test_window_attention_follows_its_definition(size, shifted, shift):
    features = np.random.default_rng(1).standard_normal((2, *size, 8), np.float32)
    layer = randomised(WindowAttention(heads=2, shifted=shifted), features.shape)
    expected = [attend_pixel_by_pixel(layer, image, shift) for image in features]
    np.testing.assert_allclose(layer(features), expected, atol=1e-5)


def test_relative_positions_of_a_2x2_window():
    assert relative_position_index(2).tolist() == [[4, 3, 1, 0], [5, 4, 2, 1], [7, 6, 4, 3], [8, 7, 5, 4]]


def test_patch_merge_stacks_column_by_column():
    merged = PatchMerge()(np.arange(8, dtype=np.float32).reshape(1, 2, 4, 1))
    assert merged.numpy().tolist() == [[[[0, 4, 1, 5], [2, 6, 3, 7]]]]


def test_layer_norm_matches_worked_values():
    # Mean 100.002 and variance 4e-6: with Keras's epsilon of 1e-3 the result would be ±0.063.
    np.testing.assert_allclose(LayerNorm()(np.float32([[100, 100.004]])), [[-0.5345, 0.5345]], atol=3e-3)


def test_gelu_matches_worked_values():
    np.testing.assert_allclose(erf_gelu(tf.constant([-1.0, 0.0, 2.0])), [-0.158655, 0.0, 1.954500], atol=1e-6)


def test_layers_reload_in_safe_mode(tmp_path):
    attention = randomised(WindowAttention(heads=2, window=3, shifted=True), (None, 4, 8, 8))
    layers = [
        randomised(LayerNorm(epsilon=0.1), (None, 4, 8, 8)),
        attention,
        PatchMerge(),
        keras.layers.Dense(3, erf_gelu),
    ]
    model = keras.Sequential([keras.Input((4, 8, 8)), *layers])
    model.save(tmp_path / "model.keras")
    features = np.random.default_rng(1).standard_normal((2, 4, 8, 8), np.float32)
    reloaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    np.testing.assert_array_equal(reloaded(features), model(features))
