from functools import partial
from itertools import count

import numpy as np
import pytest

from tests.support.painted import MODEL, dense, paint, predictor
from tests.support.scoring_cases import found
from tfdefect.errors import UserError
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes.base import Runtime
from tfdefect.inference.views.host import look_again
from tfdefect.inference.views.tiles import tile_windows
from tfdefect.inference.views.viewer import Viewer
from tfdefect.records import Examined

# On a photo 260 wide, tiles span 0-100, 80-180 and 160-260.
VIEWER = Viewer(MODEL.model_copy(update={"size": (100, 100), "max_detections": 300}))


def merged(size, answer):
    """What tiling makes of `answer(window)`, which lists (label, xmin, ymin, xmax, ymax, score) in photo pixels."""

    def detect(window):
        rows = found(*(np.array(answer(window)).reshape(-1, 6) - [0, *window[:2], *window[:2], 0]))
        return Examined(rows.boxes, rows.scores, rows.labels)

    return look_again(VIEWER, size, detect(np.array([0, 0, *size])), lambda windows: list(map(detect, windows)))


def visible(boxes, window, score=0.9, least=0):
    clipped = np.clip(np.reshape(boxes, (-1, 4)), np.tile(window[:2], 2), np.tile(window[2:], 2))
    return [(0, *box, score) for box in clipped if (box[2:] - box[:2]).min() > least]


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_the_photo_overlap_and_stay_inside(seed):
    random = np.random.default_rng(seed)
    (height, width), tile = random.integers(1, 400, 2), tuple(random.integers(20, 120, 2))
    tiles = tile_windows(np, (width, height), tile[::-1])
    covered = np.zeros((height, width), bool)
    for left, top, right, bottom in tiles:
        assert (
            covered[top:bottom, left:right].shape
            == (bottom - top, right - left)
            == tuple(np.minimum(tile, covered.shape))
        )
        covered[top:bottom, left:right] = True
    assert covered.all()
    assert len(np.unique(tiles, axis=0)) == len(tiles)
    assert (np.diff(np.unique(np.array(tiles)[:, 0])) < 0.8 * tile[1] + 1).all()


@pytest.mark.parametrize(
    ("scale", "tiles", "size", "views"),
    [
        (1, "auto", (64, 96), 1),
        (1, "auto", (96, 144), 1),
        (1, "auto", (64, 145), 3),
        (1, "auto", (97, 64), 3),
        (0.25, "auto", (256, 384), 1),  # as large as its training photos
        (2, "auto", (64, 96), 1),  # tiles would only enlarge it
        (1, "off", (640, 960), 1),
        (0.25, 1.0, (64, 100), 3),
    ],
)
def test_a_photo_is_tiled_when_it_would_shrink_much_more_than_in_training(scale, tiles, size, views):
    assert next(predictor(scale=scale).detect([paint(size[::-1])], tiles)).views == views


@pytest.mark.parametrize("tiles", ["on", 0, 2, True, float("nan")])
def test_other_settings_are_refused(tiles):
    with pytest.raises(UserError, match="'closer' or a scale"):
        Viewer(MODEL, tiles)


@pytest.mark.parametrize("seen_whole", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_each_object_gives_one_box_at_low_and_high_thresholds(seed, seen_whole):
    # Objects of any length in a grid of cells that ignores the seams; many touch their neighbours.
    random = np.random.default_rng(seed)
    xs, ys = (
        [0, *np.sort(random.choice(np.arange(1, side // 20), 2, False)) * 20 + random.integers(-4, 5, 2), side]
        for side in (500, 330)
    )
    cells = np.array([(xs[i], ys[j], xs[i + 1], ys[j + 1]) for i in range(3) for j in range(3)])
    objects = cells + random.choice([0, 0, 2], (9, 4)) * [1, 1, -1, -1]

    def answer(window):
        if window[2] - window[0] == 500 and not seen_whole:
            return []
        return [(*piece[:5], random.uniform(0.3, 0.69)) for piece in visible(objects, window)]

    result = merged((500, 330), answer)
    assert sorted(result.boxes.tolist()) == sorted(objects.tolist())
    assert result.scores.min() >= (0.3 if seen_whole else 0.15)


def test_a_confident_piece_gets_the_box_of_the_hesitant_whole():
    def answer(window):
        return visible([60, 20, 150, 40], window, {100: 0.9, 180: 0.2, 260: 0.15}[window[2]])

    result = merged((260, 100), answer)
    assert result.boxes.tolist() == [[60, 20, 150, 40]]
    assert result.scores == pytest.approx([0.9])


def test_a_faint_box_around_two_neighbours_does_not_join_them():
    pair = [[70, 20, 110, 40], [70, 42, 110, 62]]

    def answer(window):
        return [(0, 60, 10, 120, 70, 0.2)] if window[2] - window[0] == 260 else visible(pair, window)

    result = merged((260, 100), answer)
    assert sorted(result[result.scores > 0.5].boxes.tolist()) == pair


def test_a_defect_keeps_its_own_box_inside_its_insulator():
    def answer(window):
        return visible([10, 20, 250, 60], window) + [(1, *piece[1:]) for piece in visible([92, 22, 112, 58], window)]

    result = merged((260, 100), answer)
    assert dict(zip(result.labels.tolist(), result.boxes.tolist(), strict=True)) == {
        0: [10, 20, 250, 60],
        1: [92, 22, 112, 58],
    }
    assert len(result) == 2


@pytest.mark.parametrize("seen_whole", [True, False])
@pytest.mark.parametrize("slope", [0.2, 0.6, 0.85, 1.0])
def test_a_long_slanting_insulator_gives_one_box(slope, seen_whole):
    discs = np.array([(x, slope * x, x + 24, slope * x + 24) for x in range(10, 380, 2)])

    def answer(window):
        pieces = np.array(visible(discs, window)).reshape(-1, 6)
        if not len(pieces) or (window[2] - window[0] == 420 and not seen_whole):
            return []
        return [(0, *pieces[:, 1:3].min(axis=0), *pieces[:, 3:5].max(axis=0), 0.8)]

    assert merged((420, 420), answer).boxes == pytest.approx(np.array([[*discs[0, :2], *discs[-1, 2:]]]))


def test_a_defect_that_vanishes_in_the_resize_is_found_by_default():
    photo = paint((500, 300), (1, 490, 290, 498, 298, 0.8), (0, 20, 100, 480, 160, 0.9))
    (whole,), (tiled,) = predictor().detect([photo], tiles="off"), predictor().detect([photo])
    assert whole.labels.tolist() == [0]
    assert tiled.labels.tolist() == [0, 1]
    assert tiled.boxes == pytest.approx(np.array([[20, 100, 480, 160], [490, 290, 498, 298]]), abs=6)
    assert tiled.boxes[1].tolist() == [490, 290, 498, 298]


def test_false_pieces_along_a_wire_make_no_confident_object():
    def answer(window, in_whole):
        return visible([0, 30, 500, 60], window, in_whole if window[2] - window[0] == 500 else 0.7)

    assert merged((500, 100), partial(answer, in_whole=0.02)).scores == pytest.approx([0.36])
    assert merged((500, 100), partial(answer, in_whole=0.6)).scores == pytest.approx([0.7])


@pytest.mark.parametrize(("width", "expected"), [(96, [4]), (170, [4, 2, 2, 2, 2])])
def test_whole_views_are_batched_across_photos_and_photos_are_read_as_needed(width, expected):
    batches, read = [], count()
    model = predictor(lambda images: batches.append(len(images)) or dense(images), batch_size=4)
    results = model.detect(paint((width, 64), (1, number, 9, number + 5, 14, 0.8)) for number in read)
    assert [next(results).boxes[0, 0] for _ in range(4)] == [0, 1, 2, 3]
    assert batches == expected
    assert next(read) == 4


@pytest.mark.parametrize("stream", [None, dense])
def test_a_caller_may_fill_one_array_with_each_photo_in_turn(stream):
    def frames(buffer):
        for number in range(12):
            buffer[:] = paint((170, 64), (1, number, 9, number + 5, 14, 0.8))
            yield buffer

    results = Predictor(Runtime("painted", dense, 3, stream), MODEL).detect(frames(paint((170, 64))))
    assert [result.boxes[0, 0] for result in results] == list(range(12))
