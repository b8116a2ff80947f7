"""YOLO's own rules, and layouts that the user has to name."""

import json
import shlex

import pytest

import tfdefect
from tests.support.label_files import Sample, as_voc, coco_labels, make, picture, read, save, write
from tfdefect.cli.main import main
from tfdefect.config.sections import DataSettings
from tfdefect.datasets import load_dataset
from tfdefect.datasets.prepare import prepare_for_training
from tfdefect.errors import UserError

BOX = [("nest", [10, 20, 40, 30])]
LINE = "0 0.25 0.3125 0.3 0.125\n"


def tree(root, *photos, **files):
    for seed, name in enumerate(photos):
        save(root / name, picture(seed))
    for name, content in files.items():
        write(root / name, content)
    return root


@pytest.mark.parametrize("names", [{"data.yaml": "val: images/val\nnames: [nest]"}, {"classes.txt": "nest"}])
def test_a_photo_without_a_label_file_is_background_and_can_hold_a_false_alarm(tmp_path, names):
    data = tree(tmp_path / "set", "images/val/a.jpg", "images/val/clean.jpg", **names, **{"labels/val/a.txt": LINE})
    assert read(data)[:2] == ({"val": {"a.jpg": BOX, "clean.jpg": []}}, "")
    results = [{"image_id": stem, "category_id": 1, "bbox": [10, 20, 30, 10], "score": 0.9} for stem in ("a", "clean")]
    counts = tfdefect.evaluate(data=data, predictions=write(tmp_path / "r.json", results)).metrics["inspection"]
    assert (counts["defects_found"], counts["false_alarms"], counts["clean_photos_flagged"]) == (1, 1, 1)


@pytest.mark.parametrize(
    "unread",
    [
        "labels/train/Tower-007.txt",
        "labels/train/tower 7 (copy).txt",
        "new/tower_7.txt",
        "xml/tower_7.xml",
        "labels/train/tower_7.txt.rtf",
    ],
)
def test_a_photo_whose_labels_lie_unread_is_not_background(tmp_path, unread):
    photos = (f"images/train/{name}.jpg" for name in ("a", "tower_7", "tower_8"))
    files = {"data.yaml": "train: images/train\nnames: [nest]", "labels/train/a.txt": LINE, unread: LINE}
    found, _, warnings = read(tree(tmp_path, *photos, **files))
    assert found == {"train": {"a.jpg": BOX, "tower_8.jpg": []}} and "tower_7.jpg" in warnings


def test_a_folder_whose_labels_are_still_packed_is_not_background_but_a_folder_of_negatives_is(tmp_path):
    files = {"classes.txt": "nest", "labels/north/a.txt": LINE, "labels/south.zip": "", "labels/sound.cache": ""}
    found = read(tree(tmp_path, "images/north/a.jpg", "images/south/b.jpg", "images/sound/c.jpg", **files))[0]
    assert found == {"all": {"a.jpg": BOX, "c.jpg": []}}


def test_one_label_file_never_serves_two_uploads_or_another_flight(tmp_path):
    tree(tmp_path / "1", "0a1b2c3d-a.jpg", "ffee0011-a.jpg", **{"a.txt": LINE, "classes.txt": "nest"})
    assert "a.txt: could mean" in read(tmp_path / "1")[1]
    files = {"classes.txt": "nest", "ann/south/1.txt": LINE, "ann/south/2.txt": LINE}
    assert read(tree(tmp_path / "2", "north/1.jpg", "south/2.jpg", **files), labels="ann")[0] == {"all": {"2.jpg": BOX}}


def test_splits_come_from_the_labels_where_the_photos_lie_elsewhere(tmp_path):
    files = {"set/classes.txt": "nest", "set/labels/train/a.txt": LINE, "set/labels/val/b.txt": LINE}
    tree(tmp_path, "test_flight/a.jpg", "test_flight/b.jpg", **files)
    with pytest.raises(UserError, match="no photo here; name their folder with --photos"):
        read(tmp_path / "set")
    assert read(tmp_path / "set", photos="../test_flight")[0] == {"train": {"a.jpg": BOX}, "val": {"b.jpg": BOX}}
    with pytest.raises(UserError, match="labels"):
        load_dataset(tmp_path / "set", label="x")


def test_naming_a_folder_with_some_of_the_labels_makes_no_other_labelled_photo_background(tmp_path):
    files = {"classes.txt": "nest", "labels/a.txt": LINE, "labels/b.txt": LINE, "corrected/a.txt": LINE}
    assert read(tree(tmp_path, "images/a.jpg", "images/b.jpg", **files), labels="corrected")[0] == {
        "all": {"a.jpg": BOX}
    }


def test_a_split_without_any_label_is_not_background(tmp_path):
    files = {"data.yaml": "train: train/images\ntest: test/images\nnames: [nest]", "train/labels/a.txt": LINE}
    assert read(tree(tmp_path, "train/images/a.jpg", "test/images/b.jpg", **files))[0] == {"train": {"a.jpg": BOX}}


@pytest.mark.parametrize(("extra", "name"), [({}, "class_0"), ({"classes.txt": "nest"}, "nest")])
def test_validation_is_a_split_and_nc_alone_is_enough(tmp_path, extra, name):
    files = {"data.yaml": "train: x\nvalidation: y\nnc: 1", "x/a.txt": LINE, "y/b.txt": LINE, **extra}
    box = [(name, BOX[0][1])]
    assert read(tree(tmp_path, "x/a.jpg", "y/b.jpg", **files)) == (
        {"train": {"a.jpg": box}, "val": {"b.jpg": box}},
        "",
        "",
    )


@pytest.mark.parametrize("beside", ["images", "labels"])
def test_each_folders_class_list_names_its_own_ids(tmp_path, beside):
    files = {f"{beside}/north/classes.txt": "insulator\nbroken", f"{beside}/south/classes.txt": "broken\ninsulator"}
    files |= {"labels/north/a.txt": LINE, "labels/south/a.txt": LINE}
    dataset = load_dataset(tree(tmp_path, "images/north/a.jpg", "images/south/a.jpg", **files))
    assert [dataset.classes[photo.annotations.labels[0]] for photo in dataset.splits["all"]] == ["insulator", "broken"]


def test_labels_are_found_beside_the_images_folder_that_was_given(tmp_path):
    tree(tmp_path, "images/a.jpg", **{"images/classes.txt": "nest", "labels/a.txt": LINE})
    assert read(tmp_path / "images") == ({"all": {"a.jpg": BOX}}, "", "")


@pytest.mark.parametrize("first", [{"data.yaml": "names: [nest, x]"}, {"obj.names": "nest\nx"}])
def test_class_lists_that_disagree_are_refused_until_one_is_named(tmp_path, first):
    tree(tmp_path, "images/a.jpg", **first, **{"labels/a.txt": LINE, "labels/classes.txt": "x\nnest"})
    assert "class 0 is " in read(tmp_path)[1] and "--classes" in read(tmp_path)[1]
    assert read(tmp_path, classes=next(iter(first))) == ({"all": {"a.jpg": BOX}}, "", "")
    write(tmp_path / "labels/classes.txt", "nest")  # labelImg adds names as they are used
    assert read(tmp_path) == ({"all": {"a.jpg": BOX}}, "", "")


def test_labels_txt_is_a_class_list_and_without_one_a_list_is_asked_for(tmp_path):
    with pytest.raises(UserError, match="a list of class names"):
        read(tree(tmp_path, "a.jpg", **{"a.txt": LINE}))
    assert read(tree(tmp_path, **{"labels.txt": "nest"})) == ({"all": {"a.jpg": BOX}}, "", "")


@pytest.mark.parametrize(
    "line",
    ["0,0.25,0.3125,0.3,0.125", "0, 0.25, 0.3125, 0.3, 0.125", "0 0,25 0,3125 0,3 0,125", "0;0,25;0,3125;0,3;0,125"],
)
def test_commas_in_a_yolo_line(tmp_path, line):
    assert read(tree(tmp_path, "a.jpg", **{"a.txt": line, "classes.txt": "nest"})) == ({"all": {"a.jpg": BOX}}, "", "")


@pytest.mark.parametrize(
    ("photos", "labels", "names"),
    [
        (["Defective", "Normal", "Normal"], "YOLO labels", {"classes.txt": "nest"}),
        (["sets/mine/images"] * 3, "sets/mine/label", {"data.yaml": "path: ./sets/mine\ntrain: images\nnames: [nest]"}),
    ],
)
def test_a_label_folder_that_was_passed_over_is_named_with_the_option_that_reads_it(
    tmp_path, capsys, photos, labels, names
):
    files = {f"{labels}/p{number}.txt": LINE for number in range(3)} | names
    data = tree(tmp_path / "set", *(f"{folder}/p{number}.JPG" for number, folder in enumerate(photos)), **files)
    check = ["data", "check", str(data), "--out", str(tmp_path)]
    assert main(check) != 0
    said = "".join(capsys.readouterr())
    assert f"3 .txt file(s) in `{labels}/` look like YOLO labels: give --labels {shlex.quote(labels)}" in said
    assert main([*check, "--labels", labels]) == 0
    assert list(read(data, labels=labels)[0].values()) == [{f"p{number}.JPG": BOX for number in range(3)}]
    assert sum(map(len, prepare_for_training(data, DataSettings(labels=labels)).splits.values())) == 3


def test_photos_labels_and_classes_may_lie_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, "disk/a.jpg", **{"yolo/a.txt": LINE, "meta/names.csv": "nest"}))
    as_voc(tmp_path / "voc", [Sample("a.jpg", BOX)])
    assert "--photos" in read("voc")[1]
    for data, layout in (
        ("voc", {"photos": "disk"}),
        ("disk", {"labels": tmp_path / "voc"}),
        ("yolo", {"photos": "disk", "classes": "meta/names.csv"}),
    ):
        assert read(data, **layout) == ({"all": {"a.jpg": BOX}}, "", "")
    with pytest.raises(UserError, match="absent: no such file"):
        read("voc", photos="absent")


def test_label_studios_json_min_is_named(tmp_path):
    tree(tmp_path, "a.jpg", **{"project.json": [{"id": 1, "image": "a.jpg", "annotation_id": 1, "label": []}]})
    with pytest.raises(UserError, match="JSON-MIN, which is not read; export the project as JSON"):
        read(tmp_path)


def test_a_long_list_of_problems_is_short_on_the_terminal_and_whole_in_the_page(tmp_path, capsys):
    make(tmp_path, [Sample("a.jpg", BOX)])
    write(tmp_path / "more.json", coco_labels([Sample(f"gone{number}.jpg", BOX) for number in range(300)]))
    assert main(["data", "check", str(tmp_path), "--out", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert said.count("gone") == 10 and "and 290 more" in said
    assert (tmp_path / "data.html").read_text(encoding="utf-8").count(": gone") == 300


def test_converted_coco_ids_suit_cvat(tmp_path):
    labels = coco_labels([Sample("a.jpg", BOX), Sample("x" * 250 + ".jpg")], {"nest": 0, "rust": 4})
    labels["images"][0]["id"] = labels["annotations"][0]["image_id"] = "first"
    tree(tmp_path / "in", *(image["file_name"] for image in labels["images"]), **{"l.json": labels})
    assert main(["data", "convert", str(tmp_path / "in"), "--to", "coco", "--out", str(tmp_path / "out")]) == 0
    written = json.loads((tmp_path / "out/all.json").read_text())
    assert [[item["id"] for item in written[key]] for key in ("images", "categories")] == [[1, 2], [1, 5]]
    assert read(tmp_path / "out")[0]["all"]["a.jpg"] == BOX
