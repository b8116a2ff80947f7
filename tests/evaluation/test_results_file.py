import json

import numpy as np
import pytest

from tests.support.scoring_cases import photo, random_case
from tfdefect.errors import UserError
from tfdefect.evaluation.results_file import read_results

PHOTOS = [
    photo(id=7, path="/data/a/000042.jpg"),
    photo(id=0, path="/data/a/tower.jpg"),
    photo(id=9, path="/data/b/x.jpg"),
]
RESULT = {"image_id": 0, "category_id": 5, "bbox": [10, 20, 30, 40], "score": 0.5}


@pytest.fixture
def read(tmp_path):
    def read(content, photos=PHOTOS, category_ids=(0, 5, 2)):
        (tmp_path / "results.json").write_text(json.dumps(content), encoding="utf-8-sig")
        return read_results(tmp_path / "results.json", photos, ["a", "b", "c"], category_ids).detections

    return read


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_results_return_to_their_photos_best_first(read, seed):
    photos, detections = random_case(seed)
    results = [
        {"image_id": one.id, "category_id": (0, 5, 2)[label], "bbox": [x, y, right - x, bottom - y], "score": score}
        for one, own in zip(photos, detections, strict=True)
        for (x, y, right, bottom), label, score in zip(own.boxes.tolist(), own.labels, own.scores.tolist(), strict=True)
    ]
    np.random.default_rng(seed).shuffle(results)
    for expected, got in zip(detections, read(results, photos), strict=True):
        assert got.scores.tolist() == expected.scores.tolist()
        rows = [sorted(np.column_stack([one.boxes, one.labels, one.scores]).tolist()) for one in (expected, got)]
        assert rows[0] == rows[1]


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({"image_id": "7"}, [1, 0, 0]),
        ({"image_id": 42}, [1, 0, 0]),
        ({"image_id": "tower"}, [0, 1, 0]),
        ({"image_id": 7, "file_name": "C:\\flight\\b\\x.jpg"}, [0, 0, 1]),
    ],
)
def test_photos_are_found_by_id_stem_or_name(read, change, counts):
    assert [len(found) for found in read([RESULT | change])] == counts


def test_a_category_name_outranks_its_number(read):
    assert read([RESULT | {"category_name": "c"}])[1].labels.tolist() == [2]


def test_an_empty_list_is_no_detections(read):
    assert [found.boxes.shape for found in read([])] == [(0, 4)] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 3}, "result 2: image_id 3 is not a photo of this split"),
        ({"category_id": 1}, "result 2: the labels have no category 1, only: 0 a, 5 b, 2 c"),
        ({"bbox": [1, 2, 3]}, "result 2: bbox"),
        ({"bbox": [10, 20, -3, 4]}, "result 2: bbox.*not -3"),
        ({"score": float("nan")}, "result 2: score"),
        ({"score": 87}, "result 2: score.*not 87"),
    ],
)
def test_a_bad_result_is_named(read, change, message):
    with pytest.raises(UserError, match=f"results.json: {message}"):
        read([RESULT, RESULT | change])


def test_what_would_be_misread_is_refused(read):
    with pytest.raises(UserError, match="a JSON list"):
        read({"annotations": [RESULT]})
    with pytest.raises(UserError, match="not fractions"):
        read([RESULT | {"bbox": [0.1, 0.2, 0.3, 0.4]}])
    with pytest.raises(UserError, match="ambiguous"):
        read([RESULT], category_ids=None)
    with pytest.raises(UserError, match="several photos"):
        read([RESULT | {"file_name": "x.jpg"}], [*PHOTOS, photo(id=1, path="/data/c/x.jpg")])


@pytest.mark.parametrize(
    ("name", "path"),
    [("train/1.jpg", "/d/val/1.jpg"), ("b/1.jpg", "/d/a/1.jpg"), ("train/images/1.jpg", "/d/val/images/1.jpg")],
)
def test_a_namesake_in_another_folder_is_refused(read, name, path):
    with pytest.raises(UserError, match="is not a photo of this split"):
        read([RESULT | {"file_name": name}], [photo(id=1, path=path)])
