"""Requests that TensorFlow Serving runs before it takes real ones, so that no client waits for graph optimisation."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from google.protobuf import wrappers_pb2

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_warmup(saved_model: Path, requests: Mapping[str, tf.Tensor]) -> None:
    """`requests` holds the `images` of each signature, by its name."""
    with tf.io.TFRecordWriter(str(saved_model / WARMUP_FILE)) as writer:
        for signature, images in requests.items():
            writer.write(prediction_log(signature, images))


def prediction_log(signature: str, images: tf.Tensor) -> bytes:
    """Serving's `PredictionLog` message, written out because its own package pins another TensorFlow."""
    model_spec = _field(3, signature.encode())
    inputs = _field(1, b"images") + _field(2, tf.make_tensor_proto(images).SerializeToString())
    request = _field(1, model_spec) + _field(2, inputs)
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field. `BytesValue` writes one as number 1, which stands in its first byte."""
    return bytes([number << 3 | 2]) + wrappers_pb2.BytesValue(value=content).SerializeToString()[1:]
