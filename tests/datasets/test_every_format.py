"""What must hold in all eight formats."""

import numpy as np
import pytest

from tests.support.label_files import FORMATS, Sample, make, picture, read, save
from tfdefect.datasets.loading import index_dataset
from tfdefect.errors import UserError

NAMES = ("tower 1.2.jpg", "绝缘子.JPG", "vue d'été.png", "a&b.jpeg", "0042.jpg")
CLASS_NAMES = ("insulator", "bird's nest", "缺陷", "a,b <c>", "007", "no")
TEXT_FORMATS = [kind for kind in FORMATS if kind != "tfrecord"]
BOX = [("nest", [10, 20, 40, 30])]


def random_samples(rng):
    samples = []
    for name in NAMES:
        size = tuple(rng.integers(40, 200, 2).tolist())
        corners = rng.integers(0, np.multiply(size, 2), (rng.integers(1, 5), 2, 2)) / 4
        boxes = np.hstack([corners[:, 0], corners.sum(axis=1) + 0.25]).tolist()
        samples.append(Sample(name, [(str(rng.choice(CLASS_NAMES)), box) for box in boxes], size))
    samples[rng.integers(len(samples))].objects = []
    return samples


def label_files(folder):
    return sorted(
        path for path in folder.rglob("*") if path.suffix in (".json", ".xml", ".txt", ".csv", ".record-00000-of-00001")
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", FORMATS)
def test_one_set_gives_the_same_records_in_every_format(tmp_path, kind, seed):
    rng = np.random.default_rng(seed)
    splits = {"train": random_samples(rng), "val": random_samples(rng)}
    make(tmp_path / "train", splits["train"], kind)
    make(tmp_path / "valid", splits["val"], kind, seed=1)
    expected = {split: {sample.name: sample.objects for sample in samples} for split, samples in splits.items()}
    assert read(tmp_path) == (expected, "", "")


@pytest.mark.parametrize("kind", TEXT_FORMATS)
def test_byte_order_marks_and_crlf(tmp_path, kind):
    samples = random_samples(np.random.default_rng(0))
    for file in label_files(make(tmp_path, samples, kind)):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert read(tmp_path) == ({"all": {sample.name: sample.objects for sample in samples}}, "", "")


@pytest.mark.parametrize("kind", FORMATS)
def test_labels_on_the_upright_view_of_a_rotated_photo_are_kept(tmp_path, kind):
    save(tmp_path / "a.jpg", orientation=6)
    found, errors, warnings = read(make(tmp_path, [Sample("a.jpg", BOX, size=(80, 100))], kind))
    assert (found, errors) == ({"all": {"a.jpg": BOX}}, "")
    assert "--exif ignored" in warnings if kind == "yolo" else not warnings  # YOLO states no size


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "yolo"])  # YOLO states no size
def test_labels_on_the_stored_view_of_a_rotated_photo_are_turned(tmp_path, kind):
    save(tmp_path / "a.jpg", orientation=6)
    found, errors, warnings = read(make(tmp_path, [Sample("a.jpg", BOX, size=(100, 80))], kind))
    assert (found, errors) == ({"all": {"a.jpg": [("nest", [50, 10, 60, 40])]}}, "")
    assert "turned upright" in warnings


@pytest.mark.parametrize("kind", TEXT_FORMATS)
def test_photos_without_labels_and_labels_without_photos_are_named(tmp_path, kind):
    make(tmp_path, [Sample("a.jpg", BOX), Sample("gone.jpg", BOX), Sample("clean.jpg")], kind)
    (tmp_path / "gone.jpg").unlink()
    save(tmp_path / "stray.jpg", picture(9))
    found, errors, warnings = read(tmp_path)
    assert (found, errors) == ({"all": {"a.jpg": BOX, "clean.jpg": []}}, "")
    assert "Labels without a photo, left out: 1" in warnings and "gone" in warnings
    assert "(an empty label marks background): 1" in warnings and "stray.jpg" in warnings


@pytest.mark.parametrize("kind", FORMATS)
def test_mangled_labels_give_problems_or_valid_records_and_never_a_traceback(tmp_path, kind):
    rng = np.random.default_rng(0)
    files = label_files(make(tmp_path, random_samples(rng), kind))
    scraps = [b"", b"-", b"1e999", b"nan", b"null", b'"', b"\xff", b"\0", b"<", b"[]", b"\n", b",", b"9" * 400]
    refused = 0
    for _ in range(120):
        file = files[rng.integers(len(files))]
        whole = file.read_bytes()
        at = rng.integers(len(whole) + 1)
        file.write_bytes(whole[:at] + scraps[rng.integers(len(scraps))] + whole[at + rng.choice([0, 1, 4, 10**6]) :])
        try:
            dataset, problems = index_dataset(tmp_path)
        except UserError:
            refused += 1
        else:
            refused += problems.has_errors
            for photo in dataset.splits.get("all", ()):
                low, high = photo.annotations.boxes[:, :2], photo.annotations.boxes[:, 2:]
                assert ((low >= 0) & (low < high) & (high <= (photo.width, photo.height))).all()
        file.write_bytes(whole)
    assert refused > 20
