"""Looking closer, with a stand-in network that answers for each window."""

import numpy as np
import pytest
from PIL import Image

from tests.support.painted import MODEL, paint, predictor
from tests.support.scoring_cases import found
from tfdefect.errors import UserError
from tfdefect.inference import pyramid
from tfdefect.inference.views import closer
from tfdefect.inference.views.host import look_again
from tfdefect.inference.views.viewer import Viewer
from tfdefect.media.photos import decode_photo
from tfdefect.metadata import Zoom
from tfdefect.records import Examined

ZOOM = Zoom(equipment_sizes=(720, 0), defect_zoom=2, loose_defects=False)
CLOSER = MODEL.model_copy(update={"size": (384, 640), "views": "closer", "zoom": ZOOM, "max_detections": 300})


def examine(size, objects, least=4, score=lambda row, scale: row[5], **changes):
    """The result, and each view's window and scale. A view sees what is at least `least` input pixels a side."""
    views = []

    def detect(window):
        scale = min(640 / (window[2] - window[0]), 384 / (window[3] - window[1]))
        views.append((window, scale))
        rows = []
        for row in sorted(objects, key=lambda row: -score(row, scale)):
            box = np.clip(row[1:5], np.tile(window[:2], 2), np.tile(window[2:], 2)) - np.tile(window[:2], 2)
            if (box[2:] - box[:2]).min() * scale >= least and score(row, scale):
                rows.append((row[0], *box, score(row, scale)))
        seen = found(*rows)
        return Examined(seen.boxes, seen.scores, seen.labels)

    viewer, whole = Viewer(CLOSER.model_copy(update=changes)), detect(np.array([0, 0, *size]))
    return look_again(viewer, size, whole, lambda windows: list(map(detect, windows))), views


@pytest.mark.parametrize("seed", range(30))
def test_a_defect_anywhere_on_any_piece_is_seen_whole_at_the_scale_of_its_equipment(seed):
    random = np.random.default_rng(seed)
    size, objects = tuple(random.integers(1500, 6000, 2)), []
    for column in range(random.integers(1, 4)):
        sides = random.uniform(0.12, 0.3, 2) * size
        corner = (np.array([column / 3, 0]) + random.random(2) * [0.03, 0.7]) * size
        side = np.hypot(*sides) / 16  # too small for the whole view
        spot = corner + random.choice([0, 1, random.random()], 2) * (sides - side)
        objects += [(0, *corner, *(corner + sides), 0.9), (1, *spot, *(spot + side), 0.8)]
    result, views = examine(size, objects)
    for piece, defect in zip(objects[::2], objects[1::2], strict=True):
        diagonal = np.hypot(piece[3] - piece[1], piece[4] - piece[2])
        holding = [
            scale for window, scale in views if (window[:2] <= defect[1:3]).all() and (window[2:] >= defect[3:5]).all()
        ]
        assert any(720 / 1.32 < scale * diagonal < 720 * 1.32 for scale in holding)
    assert np.sort(result.boxes, axis=0) == pytest.approx(np.sort([row[1:5] for row in objects], axis=0), abs=0.01)
    assert all((window >= 0).all() and (window[2:] <= size).all() for window, _ in views)


@pytest.mark.parametrize("factor", [1, 2, 5])
def test_the_number_of_views_follows_the_equipment_and_not_the_camera(factor):
    result, _ = examine((640 * factor, 384 * factor), [(0, *np.multiply([140, 160, 500, 220], factor), 0.9)])
    assert (result.mode, result.views) == ("closer", 4)  # whole, one at 0.65 and two at the closest scale


def test_views_vote_by_how_large_they_show_a_box():
    # The defect's diagonal is 25 px: 25, 29.7 and 50 in the three views that hold it, which is each one's say.
    objects = [(0, 140, 160, 500, 220, 0.9), (1, 170, 180, 190, 195, 0.8)]

    def only_if(condition):
        result, views = examine((640, 384), objects, score=lambda row, scale: row[5] * (not row[0] or condition(scale)))
        assert sorted({round(scale, 2) for _, scale in views}) == [1, 1.19, 2]
        return result.scores[result.labels == 1]

    assert only_if(lambda scale: True) == pytest.approx([0.8])
    assert only_if(lambda scale: scale == 1) == pytest.approx([0.8 * 25 / 104.7], abs=1e-3)
    assert only_if(lambda scale: scale > 1) == pytest.approx([0.8 * 79.7 / 104.7], abs=1e-3)


@pytest.mark.parametrize("near", [[], [(0, 200, 200, 2400, 600, 0.95)]])
def test_far_equipment_is_searched_for_in_coarse_tiles(near):
    objects = [*near, (0, 4000, 3000, 4400, 3090, 0.9), (1, 4100, 3020, 4124, 3044, 0.8)]
    result, _ = examine((5472, 3648), objects, least=16)
    assert result.boxes == pytest.approx(np.array([row[1:5] for row in objects]))
    assert result.scores[-1] > 0.5 and result.views < 30


def test_a_defect_that_every_closer_view_cuts_is_not_lost():
    result, _ = examine((2000, 1400), [(0, 1724, 214, 1906, 1307, 0.9), (1, 1797, 800, 1824, 1041, 0.9)], least=16)
    assert result.scores[result.labels == 1].max() > 0.3


def test_a_weak_defect_on_no_equipment_gets_a_closer_look():
    result, _ = examine((640, 384), [(1, 300, 100, 312, 112, 0)], score=lambda _, scale: 0.15 if scale == 1 else 0.9)
    assert result.views == 3 and result.scores[0] > 0.7


def test_loose_defects_get_tiles_at_the_scale_of_training_even_beside_a_close_up():
    objects = [(0, 100, 100, 1900, 500, 0.9), (1, 2400, 1400, 2410, 1410, 0.8)]
    result, _ = examine((2560, 1536), objects, zoom=ZOOM.model_copy(update={"loose_defects": True}))
    assert result.labels.tolist() == [0, 1] and result.scores[1] == pytest.approx(0.8)


def test_equipment_beyond_the_limit_is_owned_up_to(monkeypatch):
    monkeypatch.setattr(closer, "MAX_EQUIPMENT", 1)
    assert examine((640, 384), [(0, 0, 0, 300, 60, 0.9), (0, 0, 300, 300, 360, 0.7)])[0].cutoff > 0.69


def test_a_model_that_chose_whole_views_looks_again_at_larger_photos_than_it_was_validated_on():
    model = predictor(views="whole", whole_scale=0.5)
    assert [next(model.detect([paint(size)])).mode for size in ((288, 192), (290, 192))] == ["whole", "tiled"]


def test_a_model_that_does_not_know_its_equipment_cannot_look_closer(tmp_path):
    with pytest.raises(UserError, match="cannot look closer"):
        predictor().predict(paint((96, 64)), tmp_path / "out", tiles="closer")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("right", "decodes"), [(700, 1), (330, 2)])
def test_a_very_large_jpeg_is_decoded_in_full_only_for_a_small_piece(tmp_path, monkeypatch, right, decodes):
    def bright(images):  # the box of what is white
        masks = images[..., 0] > 200
        boxes = [Image.fromarray(mask).getbbox() or (0, 0, 0, 0) for mask in masks]
        return np.float32(boxes)[:, None], np.float32(masks.any(axis=(1, 2))[:, None, None] * [0.9, 0])

    pixels, calls = paint((961, 641)), []
    pixels[200:320, 200:right] = 255
    Image.fromarray(pixels).save(tmp_path / "a.jpg", quality=95)
    monkeypatch.setattr(pyramid, "decode_photo", lambda *args, **more: calls.append(1) or decode_photo(*args, **more))
    model = predictor(bright, views="closer", zoom=ZOOM.model_copy(update={"equipment_sizes": (120, 0)}))
    (result,) = model.predict(tmp_path / "a.jpg")
    assert (result.width, result.height, len(calls)) == (961, 641, decodes)
    assert result.detections[0].box == pytest.approx((200, 200, right, 320), abs=6)
