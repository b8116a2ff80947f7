import json

import pytest

from tests.support.label_files import picture, read, records, save
from tfdefect.datasets import load_dataset


@pytest.mark.parametrize(
    ("folder", "counts", "photo", "first"),
    [
        ("coco", {"val": (14, 177)}, "000000006818.jpg", ("toilet", [186.97, 471.83, 287.64, 527.92])),
        ("cplid-original", {"all": (5, 9)}, "001.jpg", ("defect", [752, 472, 805, 527])),
        ("cvat", dict.fromkeys(["train", "val", "test"], (2, 3)), "img1.jpg", ("label1", [1, 2, 6, 5])),
        ("labelme", {"all": (3, 9)}, "2011_000003.jpg", ("person", [191, 107.37, 313, 329.37])),
        ("roboflow-coco", {"test": (10, 18)}, "016_jpg.rf", ("defect", [452, 383, 489, 416.5])),
        ("roboflow-csv", {"all": (14, 20)}, "turnleft_04", ("turn_left", [101, 126, 246, 349])),
        ("roboflow-voc", {"train": (2, 2), "val": (1, 2)}, "train_001", ("label_0", [2, 1, 5, 2])),
        ("roboflow-yolo", {"train": (2, 2), "val": (1, 2)}, "train_001", ("label_0", [2, 1, 5, 2])),
    ],
)
def test_real_exports(shared_data, folder, counts, photo, first):
    found = records(load_dataset(shared_data / "exports" / folder))
    assert {split: (len(own), sum(map(len, own.values()))) for split, own in found.items()} == counts
    assert next(objects[0] for name, objects in found[next(iter(counts))].items() if name.startswith(photo)) == first


def test_the_tfrecord_sample_has_the_labels_of_the_voc_sample_but_no_photos(shared_data):
    folder = shared_data / "exports/roboflow-tfrecord"
    assert "whose image/encoded is empty): train_001.jpg" in read(folder)[1]
    assert read(folder, labels_only=True)[0] == read(shared_data / "exports/roboflow-voc")[0]


def test_the_label_studio_sample(shared_data, tmp_path):
    (tmp_path / "data.json").symlink_to(shared_data / "exports/label-studio/data.json")
    for name in ("image1.jpg", "image2.png"):
        save(tmp_path / name, picture(size=(100, 100)))
    found = read(tmp_path)[0]["all"]
    assert found["image1.jpg"] == [("parasites", [37.89, 71.77, 41.71, 76.32]), ("white", [49.18, 23.13, 54.46, 27.14])]
    assert [name for name, _ in found["image2.png"]] == ["white", "white"]


def test_the_coco_sample_keeps_its_ids_crowds_and_areas(shared_data):
    source = json.loads((shared_data / "exports/coco/annotations/instances_val2017.json").read_text())
    dataset = load_dataset(shared_data / "exports/coco")
    for photo in dataset.splits["val"]:
        stated, objects = [item for item in source["annotations"] if item["image_id"] == photo.id], photo.annotations
        assert [dataset.category_ids[label] for label in objects.labels] == [item["category_id"] for item in stated]
        assert objects.ignore.tolist() == [item["iscrowd"] for item in stated]
        assert not stated or objects.areas.tolist() == pytest.approx([item["area"] for item in stated])
