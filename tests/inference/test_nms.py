import numpy as np
import pytest

from tfdefect.inference.nms import multiclass_nms


@pytest.mark.parametrize("max_detections", [1, 5, 20, 60])
def test_stopping_early_keeps_what_a_full_pass_would(max_detections):
    random = np.random.default_rng(max_detections)
    corners = random.uniform(0, 25, (400, 2))
    arguments = np.hstack([corners, corners + 20]), random.random((400, 2), np.float32), np.array([64, 64]), 0.01, 0.4
    early, full = multiclass_nms(*arguments, max_detections), multiclass_nms(*arguments, 800)[:max_detections]
    assert np.array_equal(early.boxes, full.boxes)
    assert np.array_equal(early.scores, full.scores)
