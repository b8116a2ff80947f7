from functools import partial

import cv2
import numpy as np
import pytest
import tensorflow as tf

from tests.support.painted import MODEL, dense, paint
from tfdefect.exporting.saved_model import letterbox_as_served
from tfdefect.exporting.serving import Signatures
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes.base import Runtime
from tfdefect.metadata import Zoom

PHOTOS = [
    paint((384, 256), (1, 370, 244, 378, 252, 0.8), (0, 20, 100, 360, 160, 0.9), (1, 88, 40, 100, 72, 0.4)),
    paint((96, 64), (1, 8, 8, 20, 20, 0.6)),
    paint((48, 256), (1, 8, 48, 20, 80, 0.6)),
    paint((384, 256)),
]


ZOOM = Zoom(equipment_sizes=(150, 0), defect_zoom=2, loose_defects=False)
LOOSE = ZOOM.model_copy(update={"loose_defects": True})
VIEWS = {
    "tiled": {},
    "closer": {"views": "closer", "zoom": ZOOM},
    "whole, or closer if large": {"views": "whole", "large_views": "closer", "whole_scale": 0.7, "zoom": LOOSE},
}


def assert_same_as_the_host(served, photos, model):
    host = Predictor(Runtime("painted", dense), model, letterbox=letterbox_as_served)
    results = list(host.detect(photos))
    assert len(results[0]) and results[0].views > 1
    for index, expected in enumerate(results):
        kept = slice(served["num_detections"][index])
        assert served["classes"][index, kept].numpy().tolist() == expected.labels.tolist()
        assert served["scores"][index, kept].numpy() == pytest.approx(expected.scores, abs=1e-5)
        assert served["boxes"][index, kept].numpy() == pytest.approx(expected.boxes, abs=1e-3)


@pytest.fixture(scope="module", params=VIEWS)
def signatures(request):
    network = tf.function(partial(dense, xp=tf.experimental.numpy), autograph=False)
    return Signatures(network, MODEL.model_copy(update=VIEWS[request.param]))


def traced(serve, spec):
    return tf.function(serve, input_signature=[spec], autograph=False)


def test_pixels_get_the_views_that_they_do_on_the_host(signatures):
    photos = [PHOTOS[0], PHOTOS[3]]
    served = traced(signatures.pixels, tf.TensorSpec([None, None, None, 3], tf.uint8))(np.stack(photos))
    assert_same_as_the_host(served, photos, signatures.model)


def test_files_of_mixed_sizes_get_the_views_that_they_do_on_the_host(signatures):
    files = [cv2.imencode(".png", photo[..., ::-1])[1].tobytes() for photo in PHOTOS]
    served = traced(signatures.files, tf.TensorSpec([None], tf.string))(files)
    assert_same_as_the_host(served, PHOTOS, signatures.model)
