import numpy as np
import pytest

from tests.support.label_files import records
from tfdefect.datasets.checks import check_dataset
from tfdefect.datasets.demo import CLASS_NAMES, draw_scene, write_demo_scenes
from tfdefect.datasets.demo.canvas import Canvas
from tfdefect.datasets.demo.equipment import draw_damper, draw_insulator, draw_nest


def test_scenes_are_a_clean_seeded_data_set_of_small_objects(tmp_path):
    first, again, other = (
        check_dataset(write_demo_scenes(tmp_path / name, train=12, val=6, test=2, seed=seed))
        for name, seed in (("first", 0), ("again", 0), ("other", 1))
    )
    dataset, problems = first
    assert not problems and dataset.classes == CLASS_NAMES
    assert [len(photos) for photos in dataset.splits.values()] == [12, 6, 2]
    assert records(dataset) == records(again[0]) != records(other[0])
    boxes = np.concatenate([photo.annotations.boxes for photo in dataset.splits["train"]])
    sizes = boxes[:, 2:] - boxes[:, :2]
    assert sizes.min() >= 8 and (sizes.prod(axis=1) < 32**2).mean() > 0.8


def test_a_larger_scene_is_the_same_scene():
    (_, small), (pixels, large) = (draw_scene(np.random.default_rng(3), size) for size in ((256, 192), (768, 576)))
    assert pixels.shape == (576, 768, 3)
    np.testing.assert_allclose(large.boxes, small.boxes * 3, atol=1e-3)


@pytest.mark.parametrize(
    "draw",
    [
        lambda canvas, rng: draw_insulator(canvas, rng, np.array([30.0, 8]), np.array([38.0, 52]), damaged=True),
        lambda canvas, rng: draw_nest(canvas, rng, np.array([32.0, 32])),
        lambda canvas, rng: draw_damper(canvas, rng, np.array([32.0, 24]), np.array([0.96, 0.28])),
    ],
)
def test_boxes_are_tight_around_the_drawn_pixels(draw):
    canvas = Canvas(np.zeros((256, 256, 3), np.uint8), scale=4)
    draw(canvas, np.random.default_rng(0))
    ys, xs = np.nonzero(canvas.pixels.max(axis=2) > 20)
    np.testing.assert_allclose(
        canvas.pop_bounds(), np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) / 4, atol=1.3
    )
