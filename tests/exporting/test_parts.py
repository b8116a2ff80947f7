"""The measure of agreement, the part of a graph that INT8 leaves alone, calibration views and batch-norm folding."""

import keras
import numpy as np
import pytest

from tests.support.painted import dense, predictor
from tfdefect.datasets import load_dataset
from tfdefect.errors import UserError
from tfdefect.exporting.agreement import deviation, require_agreement
from tfdefect.exporting.calibration import calibration_images
from tfdefect.inference.runtimes.litert import ABSENT, _attention_gates
from tfdefect.inference.runtimes.quantisation import Node, unquantised_nodes
from tfdefect.layers.norm import BatchNorm
from tfdefect.models.backbones.blocks import conv_norm
from tfdefect.models.folding import fold_batch_norms

IMAGES = [np.zeros((1, 1, 3), np.uint8)]
BOXES = [[0, 0, 30, 40], [0, 0, 6, 8]]


def giving(boxes, scores):
    return lambda _: (np.float32([boxes]), np.float32([scores])[..., None])


def test_deviation_matches_a_worked_example():
    found = deviation(giving(BOXES, [0.8, 0.1]), giving([[0, 0, 30, 45], [2, 0, 6, 8]], [0.7, 0.2]), IMAGES)
    assert found == pytest.approx((0.1 + 0.1, 0.8 * 5 / 50 + 0.2 * 2 / 10))  # the higher scores sum to 1


@pytest.mark.parametrize(
    "export",
    [
        giving(BOXES, [0.0, 0.0]),
        giving(BOXES, [0.001, 0.9]),
        giving(BOXES, [0.001, np.nan]),
        giving([[0, 0, 30, 40], [0, 0, 6, np.inf]], [0.001, 0.0]),
        giving([[0, 0, 40, 30], [0, 0, 8, 6]], [0.001, 0.0]),
    ],
    ids=["blind", "invents", "NaN score", "infinite box", "x and y swapped"],
)
def test_wrong_exports_are_refused_even_where_the_source_sees_almost_nothing(export):
    with pytest.raises(UserError, match="disagrees"):
        require_agreement(giving(BOXES, [0.001, 0.0]), export, IMAGES, "float16")


def test_float_ends_are_the_stem_and_what_feeds_no_convolution():
    graph = [
        ("scale", ["images"], "Mul"),
        ("stem", ["scale"], "Conv"),
        ("second", ["stem"], "Conv"),
        ("trunk", ["second"], "Conv"),
        ("fine head", ["trunk"], "Conv"),
        ("pool", ["trunk"], "MaxPool"),
        ("coarse head", ["pool"], "Conv"),
        ("decode", ["fine head", "coarse head"], "Concat"),
    ]
    nodes = [Node(name, inputs, [name], kind) for name, inputs, kind in graph]
    assert set(unquantised_nodes(nodes, "Conv")) == {"scale", "stem", "second", "fine head", "coarse head", "decode"}


def test_a_transformer_stays_in_floating_point_up_to_the_neck():
    kinds = ["Conv", "Erf", "MatMul", "Rsqrt", "Mul", "Conv", "Conv", "Conv", "Sqrt"]
    nodes = [Node(str(index), [index - 1], [index], kind) for index, kind in enumerate(kinds)]
    assert set(unquantised_nodes(nodes, "Conv")) == set("012345") | set("78")


def test_litert_leaves_the_attention_gates_in_floating_point():
    graph = [
        ("stem", ["images"], "CONV_2D"),
        ("squeeze", ["stem", "kernel", ABSENT], "FULLY_CONNECTED"),
        ("gated", ["stem", "squeeze"], "MUL"),
        ("maximum", ["gated"], "REDUCE_MAX"),
        ("gated again", ["gated", "maximum"], "MUL"),
        ("dense", ["gated again", "kernel", "bias"], "FULLY_CONNECTED"),
    ]
    nodes = [Node(name, inputs, [name], kind) for name, inputs, kind in graph]
    assert _attention_gates(nodes) == ["squeeze", "gated", "maximum", "gated again"]


def test_calibration_sees_the_tiles_of_a_tiled_model(squares_data):
    photos = load_dataset(squares_data).splits["train"][:1]  # 64×96, with a red square in its corner
    images = calibration_images(
        predictor(lambda images: dense(np.zeros((len(images), 64, 96, 3))), size=(24, 24)), photos
    )
    red_areas = [(image[..., 0] > 200).sum() for image in images]
    assert {image.shape for image in images} == {(24, 24, 3)}
    assert 16 * 16 in red_areas and 4 * 4 in red_areas  # at its own scale, and in the whole view


def test_folding_keeps_the_outputs_and_the_norms_that_it_cannot_fold():
    inner = keras.Input((8, 8, 3))
    backbone = keras.Model(inner, conv_norm(conv_norm(inner, "a", "a_bn", 4, 3, 2), "b", "b_bn", None, 3))
    images = keras.Input((8, 8, 3))
    shared = keras.layers.Conv2D(4, 1, use_bias=False)(conv_norm(backbone(images), "c", "c_bn", 4, activation=None))
    model = keras.Model(images, {"sum": keras.layers.Add()([shared, BatchNorm(name="beside_a_skip")(shared)])})
    random = np.random.default_rng(0)
    model.set_weights([random.uniform(0.5, 1.5, weight.shape) for weight in model.weights])
    pixels = random.standard_normal((2, 8, 8, 3), np.float32)
    before = model(pixels)["sum"].numpy()

    folded = fold_batch_norms(model)
    assert [weight.path for weight in folded.weights if weight.name == "gamma"] == ["beside_a_skip/gamma"]
    np.testing.assert_allclose(folded(pixels)["sum"], before, rtol=1e-4)
    np.testing.assert_array_equal(model(pixels)["sum"], before)
