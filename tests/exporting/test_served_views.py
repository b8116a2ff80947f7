from functools import partial

import cv2
import numpy as np
import pytest
import tensorflow as tf

from tests.support.painted import MODEL, dense, paint
from tfdefect.exporting.saved_model import letterbox_as_served
from tfdefect.exporting.serving import Signatures
from tfdefect.exporting.stored_metadata import store_metadata
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes.base import Runtime
from tfdefect.limits import PRE_NMS_TOP_K
from tfdefect.metadata import Zoom
from tfdefect.ops.decode_image import decode_upright
from tfdefect.ops.nms import nms_with_cutoff
from tfdefect.verdicts import Criteria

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
        assert not served["crowded"][index] and expected.cutoff < 0


@pytest.fixture(scope="module", params=VIEWS)
def signatures(request):
    network = tf.function(partial(dense, xp=tf.experimental.numpy), autograph=False)
    return Signatures(network, MODEL.model_copy(update=VIEWS[request.param]))


def test_pixels_get_the_views_that_they_do_on_the_host(signatures):
    photos = [PHOTOS[0], PHOTOS[3]]
    served = signatures.trace()["serving_default"](np.stack(photos))
    assert_same_as_the_host(served, photos, signatures.model)


def test_files_of_mixed_sizes_get_the_views_that_they_do_on_the_host(signatures):
    files = [cv2.imencode(".png", photo[..., ::-1])[1].tobytes() for photo in PHOTOS]
    served = signatures.trace()["encoded"](files)
    assert_same_as_the_host(served, PHOTOS, signatures.model)


def test_a_limit_that_may_have_crowded_out_a_defect_is_reported_as_on_the_host(tmp_path):
    insulators = [(0, 8, 8, 40, 30, 0.9), (0, 50, 8, 90, 30, 0.8)]
    photos = [
        paint((96, 64), *insulators, (1, 40, 40, 48, 48, 0.6)),
        paint((96, 64), insulators[0]),
        paint((96, 64), insulators[0], (0, 50, 8, 90, 30, 0.02)),  # full, but only of what is too faint to review
        paint((384, 256), (0, 8, 8, 20, 20, 0.9), (0, 200, 8, 212, 20, 0.8), (1, 370, 244, 378, 252, 0.6)),  # in tiles
    ]
    model = MODEL.model_copy(update={"max_detections": 2})
    signatures = Signatures(tf.function(partial(dense, xp=tf.experimental.numpy), autograph=False), model)
    encoded = signatures.trace()["encoded"]
    served = encoded(files := [cv2.imencode(".png", photo[..., ::-1])[1].tobytes() for photo in photos])
    on_host = [
        Criteria.for_model(model).verdict(found)[0] for found in Predictor(Runtime("", dense), model).detect(photos)
    ]
    assert served["crowded"].numpy().tolist() == [status == "not examined" for status in on_host] == [1, 0, 0, 1]

    tf.saved_model.save(tf.Module(), tmp_path, {"encoded": encoded})
    (tmp_path / "assets.extra").mkdir()
    store_metadata(tmp_path, model.model_copy(update={"thresholds": (0.5, 0.01)}))  # as `calibrate` does
    served = tf.saved_model.load(tmp_path).signatures["encoded"](images=tf.constant(files))
    assert served["crowded"].numpy().tolist() == [1, 0, 1, 1]


def test_a_candidate_beyond_those_that_enter_nms_is_the_cutoff():
    boxes, scores = [[5.0, 5, 60, 20]] * (PRE_NMS_TOP_K + 1), [[0.8]] * PRE_NMS_TOP_K + [[0.6]]
    *_, cutoff = nms_with_cutoff(tf.constant(boxes), tf.constant(scores), tf.constant([96.0, 64]), 0.001, 0.5, 20)
    assert cutoff.numpy() == pytest.approx(0.6)


def test_a_radiometric_png_is_an_error_and_a_16_bit_photo_is_not():
    ramp = np.tile(np.arange(256, dtype=np.uint16), (8, 1))
    assert decode_upright(cv2.imencode(".png", ramp * 257)[1].tobytes())[0, 200].numpy().tolist() == [200] * 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="would look flat"):
        decode_upright(cv2.imencode(".png", ramp + 29200)[1].tobytes())
