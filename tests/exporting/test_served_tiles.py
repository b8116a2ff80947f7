from functools import partial

import cv2
import numpy as np
import pytest
import tensorflow as tf

from tests.support.painted import MODEL, dense, paint, predictor
from tfdefect.exporting.serving import Signatures

PHOTOS = [
    paint((384, 256), (1, 370, 244, 378, 252, 0.8), (0, 20, 100, 360, 160, 0.9), (1, 88, 40, 100, 72, 0.4)),
    paint((96, 64), (1, 8, 8, 20, 20, 0.6)),
    paint((48, 256), (1, 8, 48, 20, 80, 0.6)),
    paint((384, 256)),
]


def assert_same_as_the_host(served, photos):
    for index, expected in enumerate(predictor().detect(photos)):
        kept = slice(served["num_detections"][index])
        assert served["classes"][index, kept].numpy().tolist() == expected.labels.tolist()
        assert served["scores"][index, kept].numpy() == pytest.approx(expected.scores)
        assert served["boxes"][index, kept].numpy() == pytest.approx(expected.boxes, abs=1e-3)


@pytest.fixture(scope="module")
def signatures():
    return Signatures(tf.function(partial(dense, xp=tf.experimental.numpy), autograph=False), MODEL)


def traced(serve, spec):
    return tf.function(serve, input_signature=[spec], autograph=False)


def test_pixels_are_tiled_as_on_the_host(signatures):
    photos = [PHOTOS[0], PHOTOS[3]]
    served = traced(signatures.pixels, tf.TensorSpec([None, None, None, 3], tf.uint8))(np.stack(photos))
    assert served["num_detections"].numpy().tolist() == [3, 0]
    assert_same_as_the_host(served, photos)


def test_files_of_mixed_sizes_are_tiled_as_on_the_host(signatures):
    files = [cv2.imencode(".png", photo[..., ::-1])[1].tobytes() for photo in PHOTOS]
    served = traced(signatures.files, tf.TensorSpec([None], tf.string))(files)
    assert served["num_detections"].numpy().tolist() == [3, 1, 1, 0]
    assert_same_as_the_host(served, PHOTOS)
