"""Box decoding behind a quantised convolution. OpenVINO's INT8 optimiser rewrites the floating-point part too."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.squares import idle_stem
from tfdefect.inference.runtimes.openvino import OPENVINO, _quantise
from tfdefect.ops.coder import decode_deltas

CELLS = np.float32([[x, y, x + 8, y + 8] for y in range(0, 32, 8) for x in range(0, 32, 8)])


@pytest.mark.slow
@pytest.mark.skipif(not OPENVINO.installed, reason='needs pip install ".[openvino]"')
@pytest.mark.parametrize(
    "decode",
    [lambda deltas, cells: decode_deltas(deltas * (0.1, 0.1, 0.2, 0.2), cells), decode_deltas],
    ids=["SSD deltas", "CSTD deltas"],
)
def test_boxes_survive_openvinos_int8_optimiser(decode):
    random = np.random.default_rng(0)
    hidden, last = (random.standard_normal((1, 1, *shape), np.float32) for shape in ((3, 8), (8, 4)))
    images = random.integers(0, 256, (4, 4, 4, 3), np.uint8)

    @tf.function(input_signature=[tf.TensorSpec((1, 4, 4, 3), tf.uint8)], autograph=False)
    def boxes(image):
        features = tf.nn.relu(tf.nn.conv2d(idle_stem(image), hidden, 1, "SAME"))
        return decode(tf.reshape(tf.nn.conv2d(features, last, 1, "SAME"), (1, 16, 4)), CELLS)

    openvino = OPENVINO.require("openvino")
    model = _quantise(openvino.convert_model(boxes.get_concrete_function()), list(images))
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_allclose(compiled(images[:1])[0], boxes(images[:1]), atol=1)
