"""A trained detector as TensorFlow graphs, from uint8 images of its input size to every anchor's box and scores."""

import hashlib
from functools import partial

import keras
import tensorflow as tf

from tfdefect.detectors import Detector
from tfdefect.models.features import with_features
from tfdefect.models.folding import fold_batch_norms
from tfdefect.models.halving import halve_convolutions

# Constants run faster than variables, but TensorFlow holds some forty copies of them in a loaded SavedModel.
MAX_CONSTANT_WEIGHTS = 4_000_000


class DenseModel(tf.Module):
    """Gives boxes [N,A,4] and scores [N,A,K], under the names that a loaded SavedModel has too.

    `dense` takes any batch, and is what exports convert. `dense_one` takes one image, and is never slow in the way
    that `cpu` describes; where `dense` can be, `halved` is true. With `features`, or where the model has a
    `familiarity`, both also give the backbone's features [N,h,w,C].
    """

    def __init__(self, detector: Detector, features: bool = False) -> None:
        network = fold_batch_norms(detector.network)
        is_constant = network.count_params() <= MAX_CONSTANT_WEIGHTS
        self.halved = not (is_constant or detector.flipped_axes)  # a flipped view makes a batch of two
        extend = with_features if features or detector.metadata.familiarity else lambda model: model
        self.dense = self.dense_one = _graph(detector, extend(network), None, is_constant)
        if self.halved:
            self.dense_one = _graph(detector, extend(halve_convolutions(network)), 1, is_constant)
        # A SavedModel is told from others by the index of its variables, which would not cover constants.
        self.weights = [_checksum(network)] if is_constant else [variable.value for variable in network.variables]


def _graph(
    detector: Detector, network: keras.Model, batch_size: int | None, is_constant: bool
) -> tf.types.experimental.PolymorphicFunction:
    constants = [(variable, variable.numpy()) for variable in network.variables if is_constant]

    def dense(images: tf.Tensor) -> tuple[tf.Tensor, ...]:
        with keras.StatelessScope([(variable, tf.constant(value)) for variable, value in constants]):
            return detector.dense(images, partial(network, training=False))

    images = tf.TensorSpec((batch_size, *network.input_shape[1:]), tf.uint8, "images")
    return tf.function(dense, input_signature=[images], autograph=False)


def _checksum(network: keras.Model) -> tf.Variable:
    digest = hashlib.sha256(b"".join(weight.tobytes() for weight in network.get_weights()))
    return tf.Variable(memoryview(digest.digest()).cast("q").tolist(), dtype=tf.int64, trainable=False)
