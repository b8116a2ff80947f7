from pathlib import Path

import numpy as np
import pytest

from tfdefect.evaluation import score
from tfdefect.records import Annotations, Detections, Photo
from tfdefect.studies.metrics import COLUMNS, select_metrics


def test_each_protocol_reports_its_own_columns_and_omits_the_undefined():
    boxes = np.array([[0, 0, 20, 20], [100, 100, 120, 120]], np.float32)
    photo = Photo(Path("a.jpg"), 1000, 1000, Annotations(boxes, np.zeros(2, np.int32), np.zeros(2, bool)), 1)
    one_of_two = Detections(boxes[:1], np.array([0.9], np.float32), np.zeros(1, np.int32))
    metrics = score([photo], [one_of_two], ["nest", "absent"]).metrics
    sampled = 100 * 51 / 101  # COCO's recall points from 0 to 0.5

    def each(*columns):
        return pytest.approx(dict.fromkeys(("mAP50", "AP50-95", *columns), sampled))

    assert select_metrics(metrics, "sizes") == each("AP50 nest", "mAP50 small")
    assert select_metrics(metrics, "coco") == each("AP75", "AP small")
    assert select_metrics(metrics, "area") == pytest.approx({"mAP50": 50, "AP50-95": sampled, "AP50 nest": 50})
    assert select_metrics(metrics, "coco").keys() <= set(COLUMNS)
