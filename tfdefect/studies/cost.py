"""What a trained model costs to run: parameters, FLOPs and latency."""

import math
import statistics
import timeit

import keras
import numpy as np
import tensorflow as tf

from tfdefect.config import Config
from tfdefect.cpu import CORES
from tfdefect.detectors import build_detector
from tfdefect.inference.predictor import Predictor
from tfdefect.studies.metrics import COST_COLUMNS

TIMED_SECONDS, MIN_CALLS, MAX_CALLS = 2.0, 3, 50


def count_parameters(network: keras.Model) -> int:
    """Trainable ones only, as papers count them: the moving statistics of batch norms are left out."""
    return sum(math.prod(weight.shape) for weight in network.trainable_weights)


def count_flops(network: keras.Model) -> int:
    """FLOPs of the convolutions and matrix products for one image, at two per multiply-add."""
    image = tf.TensorSpec((1, *network.input_shape[1:]))
    graph = tf.function(lambda images: network(images), autograph=False).get_concrete_function(image).graph
    return 2 * sum(map(_multiply_adds, graph.get_operations()))


def _multiply_adds(operation: tf.Operation) -> int:
    if operation.type == "Conv2D":
        terms = math.prod(operation.inputs[1].shape[:3])
    elif operation.type == "DepthwiseConv2dNative":
        terms = math.prod(operation.inputs[1].shape[:2])
    elif "MatMul" in operation.type:
        transposed = operation.get_attr("transpose_a" if operation.type == "MatMul" else "adj_x")
        terms = operation.inputs[0].shape[-2 if transposed else -1]
    else:
        return 0
    output = operation.outputs[0]
    for consumer in output.consumers():
        if consumer.type == "BatchToSpaceND":  # a dilated convolution is run on a padded map, and then cropped
            output = consumer.outputs[0]
    return terms * math.prod(output.shape)


def measure_cost(config: Config, predictor: Predictor, pixels: np.ndarray) -> dict[str, float]:
    """Values for `COST_COLUMNS`. Latency is the median from `pixels` [H,W,3] to boxes, with resizing and NMS."""
    without_weights = config.with_settings({"model.pretrained": False})
    network = build_detector(without_weights, len(predictor.metadata.classes)).network
    timer = timeit.Timer(lambda: next(predictor.detect([pixels], tiles="off")))
    calls = np.clip(round(TIMED_SECONDS / min(timer.repeat(2, 1))), MIN_CALLS, MAX_CALLS)  # also warms up
    seconds = statistics.median(timer.repeat(calls, 1))
    values = (count_parameters(network) / 1e6, count_flops(network) / 1e9, 1000 * seconds, 1 / seconds)
    return dict(zip(COST_COLUMNS, values, strict=True))


def describe_hardware() -> str:
    if gpus := tf.config.get_visible_devices("GPU"):
        return str(tf.config.experimental.get_device_details(gpus[0]).get("device_name", "a GPU"))
    return f"{CORES} CPU cores"
