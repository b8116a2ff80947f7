import shutil

import pytest

import tfdefect
from tests.support.squares import FORMATS, METADATA, assert_finds_the_squares
from tfdefect.cli.main import main
from tfdefect.errors import UserError

# Halfway between the squares' scores and nothing.
CHOSEN = pytest.approx((0.979 / 2, 0.930 / 2), abs=0.002)


@pytest.mark.parametrize("format", ["run", *FORMATS])
def test_thresholds_are_stored_and_the_boxes_stay(squares_run, squares_data, tmp_path, format):
    model = shutil.copytree(squares_run, tmp_path / "run")
    if format != "run":
        model = tfdefect.export(model, format, tmp_path / "export").path
    tfdefect.load(model, fastest=True)  # a conversion that is cached must not keep the old ones
    assert tfdefect.calibrate(model, squares_data, dry_run=True).after.criteria.thresholds == CHOSEN
    assert tfdefect.load(model).metadata.thresholds == METADATA.thresholds

    assert main(["calibrate", str(model), "--data", str(squares_data), "--recall", "0.9"]) == 0
    loaded = tfdefect.load(model, fastest=True)
    assert loaded.metadata.thresholds == CHOSEN and loaded.metadata.review.photos == 4
    assert "a recall of 90% on 4 photos" in loaded.metadata.threshold_origin
    assert_finds_the_squares(loaded)


def test_the_starter_and_photos_without_defects_are_refused(squares_run, squares_data, scenes):
    with pytest.raises(UserError, match="Calibrate a copy"):
        tfdefect.calibrate("starter", squares_data)
    with pytest.raises(UserError, match="no labelled red"):
        tfdefect.calibrate(squares_run, scenes)


def test_a_class_of_which_nothing_is_found_keeps_its_threshold(squares_run, squares_data, tmp_path):
    data = shutil.copytree(squares_data / "val", tmp_path / "data")
    (data / "labels.json").write_text((data / "labels.json").read_text().replace("48, 16, 16", "0, 16, 16"))
    after = tfdefect.calibrate(squares_run, data, dry_run=True).after
    assert after.criteria.thresholds == pytest.approx((0.979 / 2, METADATA.thresholds[1]), abs=0.002)
