from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import tfdefect
from tests.support.painted import paint, predictor
from tests.support.scoring_cases import photo
from tfdefect.metadata import Zoom
from tfdefect.records import Dataset
from tfdefect.training.calibration import calibrate, choose_views


@pytest.mark.parametrize(("closer", "chosen"), [(0.8, "closer"), (0.704, "whole"), (0.6, "whole")])
def test_the_cheaper_of_equals_is_chosen(closer, chosen):
    rows = {"whole": (0.7, 1), "tiled": (0.7, 1), "closer": (closer, 5)}
    assert choose_views({mode: {"map50": s, "ap": s, "views_per_photo": v} for mode, (s, v) in rows.items()}) == chosen


def test_a_run_looks_closer_where_that_finds_as_much_as_tiles_in_fewer_views(tmp_path):
    objects = (0, 120, 120, 480, 240), (1, 240, 160, 260, 180)
    Image.fromarray(paint((768, 512), *((*row, 0.8) for row in objects))).save(tmp_path / "a.png")
    photos = (replace(photo(*objects, size=(768, 512)), path=tmp_path / "a.png"),)
    model = predictor(zoom=Zoom(equipment_sizes=(190, 0), defect_zoom=2, loose_defects=False))
    config = tfdefect.preset("demo").with_settings({"model.size": (64, 96), "detect.unfamiliar_share": 0})
    result = calibrate(model, config, Dataset(model.metadata.classes, (1, 2), {"train": photos, "val": photos}))
    assert {mode: row["map50"] for mode, row in result.views.items()} == pytest.approx(
        {"whole": 0.5, "tiled": 1, "closer": 1}
    )
    assert (
        result.views["whole"]["views_per_photo"]
        < result.views["closer"]["views_per_photo"]
        < result.views["tiled"]["views_per_photo"]
    )
    assert result.metadata.views == choose_views(result.views) != "whole"


def test_a_class_without_a_training_box_is_never_detected():
    dataset = Dataset(("tower", "unused", "nest"), (1, 2, 3), {"train": (photo((0, 0, 0, 90, 90), (2, 5, 5, 20, 20)),)})
    detector = tfdefect.create_detector("demo", dataset, settings={"model.size": 64})
    assert (detector.metadata.untrained_classes, detector.metadata.defect_classes) == (("unused",), ("unused", "nest"))
    _, scores = detector.dense(np.zeros((1, 64, 64, 3), np.uint8))
    assert (scores.numpy().max(axis=(0, 1)) > 0).tolist() == [True, False, True]
