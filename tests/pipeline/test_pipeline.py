import cv2
import numpy as np
import pytest
import tensorflow as tf

from tests.support.batches import painted_batch
from tfdefect.config import preset
from tfdefect.config.sections import AugmentSettings
from tfdefect.pipeline.augment import augment
from tfdefect.pipeline.loader import ordered_epoch, shuffled_epoch, training_batches
from tfdefect.pipeline.views import Views
from tfdefect.records import Annotations, Photo

BOXES = [[[10, 8, 30, 24]], [[60, 30, 90, 44]], [[40, 20, 52, 50]]]
BATCH = painted_batch((64, 96), BOXES, [[0], [1], [2]])
GEOMETRY = {
    "flip": AugmentSettings(flip=1),
    "flip_vertical": AugmentSettings(flip_vertical=1),
    "transpose": AugmentSettings(transpose=1),
    "zoom": AugmentSettings(zoom=0.6),
    "translate": AugmentSettings(translate=0.3),
    "mosaic": AugmentSettings(mosaic=1),
    "all": AugmentSettings(flip=0.5, flip_vertical=0.5, transpose=0.5, zoom=0.5, translate=0.1, mosaic=0.6, focus=0.7),
}


def augmented(settings, seed, batch=BATCH):
    images, targets = augment(batch, settings, tf.constant(settings.mosaic), tf.constant([0, seed]))
    return images.numpy(), *(values.numpy() for values in targets)


@pytest.mark.parametrize("settings", GEOMETRY.values(), ids=GEOMETRY)
def test_boxes_follow_their_pixels(settings):
    kept = 0
    for seed in range(8):
        for image, boxes, labels, valid, _ in zip(*augmented(settings, seed), strict=True):
            kept += valid.sum()
            for label in range(3):
                painted, covered = image[..., label] > 190, np.zeros(image.shape[:2], bool)
                for left, top, right, bottom in boxes[labels == label].round().astype(int):
                    covered[top:bottom, left:right] = True
                for left, top, right, bottom in boxes[valid & (labels == label)].round().astype(int):
                    assert painted[top + 1 : bottom - 1, left + 1 : right - 1].all()
                assert not (painted & ~covered).any()
    assert kept >= 12


def test_no_augmentation_changes_nothing_and_a_flip_only_mirrors():
    noise = tf.constant(np.random.default_rng(0).integers(0, 256, BATCH.images.shape, np.uint8))
    batch = BATCH._replace(images=noise)
    np.testing.assert_allclose(augmented(AugmentSettings(), 0, batch)[0], noise, atol=1e-3)
    images, boxes, *_ = augmented(AugmentSettings(flip=1), 0, batch)
    np.testing.assert_allclose(images, noise[:, :, ::-1], atol=1e-3)
    assert boxes[0].tolist() == [[66, 8, 86, 24]]


def test_focus_puts_an_object_in_every_pane():
    small = painted_batch((64, 96), [[[2, 2, 8, 8]], [[80, 50, 88, 60]]], [[0], [1]])
    for seed in range(5):
        assert augmented(AugmentSettings(mosaic=1, focus=1, flip=0.5, transpose=0.5, zoom=0.3), seed, small)[3].all()


def test_colour_changes_are_seeded_and_move_no_box():
    settings = AugmentSettings(brightness=0.5, contrast=0.5, saturation=0.5)
    first, again, other = (augmented(settings, seed) for seed in (0, 0, 1))
    assert (first[0] == again[0]).all() and (first[0] != other[0]).any()
    assert first[0].min() >= 0 and first[0].max() <= 255
    assert first[1].tolist() == BOXES


@pytest.fixture
def photos(tmp_path):
    """Five 256×512 photos; photo n has n white squares."""
    made = []
    for number in range(5):
        boxes = np.float32([[40 + 96 * k, 120, 56 + 96 * k, 136] for k in range(number)]).reshape(-1, 4)
        pixels = np.zeros((256, 512, 3), np.uint8)
        for left, top, right, bottom in boxes.astype(int):
            pixels[top:bottom, left:right] = 255
        cv2.imwrite(str(path := tmp_path / f"{number}.png"), pixels)
        made.append(
            Photo(path, 512, 256, Annotations(boxes, np.zeros(number, np.int32), np.zeros(number, bool)), number)
        )
    return made


def box_counts(batches, steps):
    return [batch.targets.valid.numpy().sum(axis=1).tolist() for batch in batches.take(steps)]


def test_each_pass_shows_every_photo_with_all_its_boxes_and_can_resume(photos):
    views = Views(photos, preset("demo").with_settings({"model.size": 64, "tiles.train": False}))
    counts = box_counts(training_batches(views, 2, seed=0), 5)
    first, second = np.reshape(counts, (2, 5)).tolist()
    assert sorted(first) == sorted(second) == [0, 1, 2, 3, 4] and first != second
    assert box_counts(training_batches(views, 2, seed=0, first_step=3), 2) == counts[3:]
    assert box_counts(training_batches(views, 2, seed=0, part=1, parts=2), 5) == [pair[1:] for pair in counts]


def test_no_pipeline_starts_the_tuner_whose_thread_delays_its_end(photos):
    views = Views(photos, preset("demo").with_settings({"model.size": 64, "tiles.train": False}))
    for batches in (training_batches(views, 2, 0), shuffled_epoch(views, 2, 0), ordered_epoch(views, 2)):
        assert batches.options().autotune.enabled is False


def test_tiles_show_objects_at_native_scale_among_whole_and_empty_views(photos):
    views = Views(photos, preset("demo").with_settings({"model.size": 64, "tiles.train": True}))
    kinds = []
    for seed in range(200):
        image, extent, boxes, _, valid, _ = views.draw(2, [seed])
        for left, top, right, bottom in boxes[valid].round().astype(int):
            assert (image[top:bottom, left:right] == 255).all()
        kinds.append("whole" if extent[1] == 32 else "object" if valid.any() else "empty")
        if kinds[-1] == "object":
            assert (image == 255).all(axis=-1).sum() >= 64
    shares = [kinds.count(kind) / 200 for kind in ("whole", "object", "empty")]
    np.testing.assert_allclose(shares, [0.25, 0.65, 0.1], atol=0.08)
