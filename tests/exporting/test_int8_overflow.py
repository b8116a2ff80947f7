"""INT8 exports on x86 without VNNI, whose 16-bit sums overflow where large weights meet bright inputs."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests.support.squares import METADATA, idle_stem
from tfdefect.inference.runtimes.onnx import ONNX, write_onnx
from tfdefect.inference.runtimes.openvino import OPENVINO, openvino_core, write_openvino

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (ONNX.installed and OPENVINO.installed), reason='needs pip install ".[onnx,openvino]"'),
]
IMAGES = list(np.random.default_rng(0).integers(200, 256, (4, 8, 8, 3), np.uint8))


@tf.function(input_signature=[tf.TensorSpec((1, 8, 8, 3), tf.uint8, "images")], autograph=False)
def bright_network(images):
    features = idle_stem(images)
    for width in (32, 32, 32, 4):
        shape = (1, 1, features.shape[-1], width)
        kernel = np.random.default_rng(0).uniform(0.9, 1, shape).astype(np.float32) / shape[2]
        features = tf.nn.relu(tf.nn.conv2d(features, kernel, 1, "SAME"))
    return {"boxes": tf.reshape(features, (1, 64, 4)), "scores": tf.reshape(features[..., :2], (1, 64, 2))}


SOURCE = SimpleNamespace(function=bright_network, metadata=METADATA)


def test_onnx_has_no_signed_weights_and_is_right_in_a_bare_session(tmp_path):
    write_onnx(SOURCE, "int8", IMAGES, file := tmp_path / "model.onnx")
    onnx = ONNX.require("onnx")
    types = {tensor.data_type for tensor in onnx.load(file).graph.initializer}
    assert onnx.TensorProto.UINT8 in types and onnx.TensorProto.INT8 not in types
    (boxes,) = ONNX.require("onnxruntime").InferenceSession(file).run(["boxes"], {"images": IMAGES[0][None]})
    np.testing.assert_allclose(boxes, bright_network(IMAGES[0][None])["boxes"], rtol=0.03)


def test_openvino_has_weights_of_seven_bits_and_is_right(tmp_path):
    write_openvino(SOURCE, "int8", IMAGES, file := tmp_path / "model.xml")
    model = openvino_core().read_model(file)
    constants = [node.get_data() for node in model.get_ops() if node.get_type_name() == "Constant"]
    assert 60 < max(np.abs(values.astype(int)).max() for values in constants if values.dtype == np.int8) <= 64
    boxes = openvino_core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(IMAGES[0][None])["boxes"]
    np.testing.assert_allclose(boxes, bright_network(IMAGES[0][None])["boxes"], rtol=0.03)
