import numpy as np
import pytest

from tests.support.label_files import Sample, as_voc, make, read, save, write
from tfdefect.datasets import load_dataset, select_split
from tfdefect.datasets.listing import infer_split
from tfdefect.errors import UserError
from tfdefect.limits import MAX_LABEL_BYTES
from tfdefect.media.photos import read_photo

BOX = [("nest", [10, 20, 40, 30])]


def read_box(folder, box, stated=(100, 80), **options):
    """The boxes, errors and warnings for one label on a 100×80 photo."""
    if not (folder / "a.png").exists():
        save(folder / "a.png")
    found, errors, warnings = read(make(folder, [Sample("a.png", [("nest", box)], stated)], "voc"), **options)
    return [box for _, box in found["all"]["a.png"]] if found else None, errors, warnings


@pytest.mark.parametrize(
    ("box", "stated", "expected", "warning"),
    [
        ([10.25, 20.5, 40.75, 30], (0, 0), [[10.25, 20.5, 40.75, 30]], ""),
        ([-2, 20, 103, 30], (100, 80), [[0, 20, 100, 30]], "clipped: 1"),
        ([40, 30, 10, 20], (100, 80), [[10, 20, 40, 30]], "swapped corners"),
        ([10, 20, 90, 70], (50, 40), [[10, 20, 90, 70]], "kept as they are"),
        ([10, 20, 40, 30], (640, 360), [[10, 20, 40, 30]], "kept as they are"),
        ([20, 40, 180, 60], (200, 160), [[10, 20, 90, 30]], "scaled to the photo"),
    ],
)
def test_repairs_are_made_and_counted(tmp_path, box, stated, expected, warning):
    boxes, errors, warnings = read_box(tmp_path, box, stated)
    assert (boxes, errors) == (expected, "")
    assert warning in warnings and bool(warning) == bool(warnings)


def test_a_box_without_area_is_left_out_and_does_not_make_its_photo_background(tmp_path):
    line = ("nest", [10, 20, 10, 30])
    found, errors, warnings = read(make(tmp_path, [Sample("a.jpg", [line]), Sample("b.jpg", [line, *BOX])]))
    assert (found, errors) == ({"all": {"b.jpg": BOX}}, "")
    assert "without width or height, left out: 2" in warnings and "not all read, left out: 1" in warnings


@pytest.mark.parametrize("box", [[200, 20, 240, 30], [95, 20, 240, 30], [10, 20, "nan", 30], [10, 20, "x", 30]])
def test_a_box_beyond_repair_is_an_error_with_file_and_line(tmp_path, box):
    assert "a.xml:2: " in read_box(tmp_path, box)[1]
    with pytest.raises(UserError, match=r"a\.xml:2: "):
        load_dataset(tmp_path)


def test_a_size_that_could_mean_two_things_is_never_guessed(tmp_path):
    assert "--wrong-size" in read_box(tmp_path, [10, 20, 40, 30], (200, 160))[1]
    assert "--wrong-size" in read_box(tmp_path, [10, 20, 40, 30], (80, 100))[1]
    assert read_box(tmp_path, [10, 20, 40, 30], (200, 160), wrong_size="keep")[:2] == ([[10, 20, 40, 30]], "")
    assert read_box(tmp_path, [10, 20, 40, 30], (200, 160), wrong_size="scale")[:2] == ([[5, 10, 20, 15]], "")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_turned_boxes_follow_their_pixels(tmp_path, orientation):
    stored = np.zeros((80, 100, 3), np.uint8)
    stored[20:30, 10:40] = 255
    ys, xs = np.nonzero(read_photo(save(tmp_path / "a.png", stored, orientation))[..., 0])
    assert read_box(tmp_path, [10, 20, 40, 30])[0] == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]


def test_two_formats_need_a_choice(tmp_path):
    as_voc(make(tmp_path, [Sample("a.jpg", BOX)]), [Sample("a.jpg")])
    with pytest.raises(UserError, match=r"coco \(_annotations.coco.json\) and voc \(a.xml\); choose with --format"):
        load_dataset(tmp_path)
    assert read(tmp_path, format="voc")[0] == {"all": {"a.jpg": []}}
    assert read(tmp_path / "_annotations.coco.json")[0] == {"all": {"a.jpg": BOX}}


def test_paths_that_hold_no_data_set(tmp_path):
    for path, options, message in [
        (tmp_path / "absent", {}, "no such file or folder"),
        (tmp_path, {}, "found no labels"),
        (tmp_path, {"format": "kitti"}, "choose from: coco, voc"),
        ([tmp_path, tmp_path], {}, "given twice"),
    ]:
        with pytest.raises(UserError, match=message):
            load_dataset(path, **options)


def test_an_oversized_label_file_is_refused_unread(tmp_path):
    with (tmp_path / "_annotations.coco.json").open("wb") as file:
        file.truncate(2 * MAX_LABEL_BYTES)
    with pytest.raises(UserError, match="above the limit of 1,024 MiB"):
        load_dataset(tmp_path)


def test_system_litter_and_looping_links_are_passed_over(tmp_path):
    make(tmp_path, [Sample("a.jpg", BOX)], "voc")
    write(tmp_path / "._a.xml", "junk"), write(tmp_path / "__MACOSX/a.jpg", "junk")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert read(tmp_path) == ({"all": {"a.jpg": BOX}}, "", "")


def test_several_paths_merge_by_class_name_and_remember_their_source(tmp_path):
    north = make(tmp_path / "north/data", [Sample("a.jpg", BOX)])
    south = make(tmp_path / "south/data", [Sample("a.jpg", [("damper", [1, 1, 9, 9]), *BOX])])
    dataset = load_dataset([north, south])
    assert (dataset.classes, dataset.category_ids) == (("nest", "damper"), (1, 2))
    found = [(photo.source, photo.id, photo.annotations.labels.tolist()) for photo in dataset.splits["all"]]
    assert found == [("north/data", 1, [0]), ("south/data", 2, [1, 0])]


def test_choosing_a_split(tmp_path):
    train, valid, test = (make(tmp_path / name, [Sample("a.jpg", BOX)]) for name in ("train", "valid", "test"))
    assert [select_split(load_dataset(paths), None)[0] for paths in (tmp_path, [train, test], valid)] == [
        "val",
        "test",
        "all",
    ]
    assert select_split(load_dataset(tmp_path), "valid")[1][0].path == valid / "a.jpg"
    with pytest.raises(UserError, match="no split named 'north'; choose with --split from: train, val, test"):
        select_split(load_dataset(tmp_path), "north")


def test_split_names_are_whole_words():
    names = {"instances_val2017": "val", "Validation": "val", "training_set": "train", "test-dev": "test"}
    names |= {"eval": "val", "dev_set": "val", "hold-out": "test", "train_eval": "train", "device": "all"}
    names |= dict.fromkeys(["valley", "latest", "strain", "train_test_split"], "all")
    assert {name: infer_split(name) for name in names} == names


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["test_flight_north", "south"], ["all"]),
        (["test", "south"], ["test", "all"]),
        (["towers_train", "towers_val"], ["train", "val"]),
    ],
)
def test_a_path_is_a_split_only_where_its_name_means_one(tmp_path, folders, splits):
    assert list(load_dataset([make(tmp_path / name, [Sample("a.jpg", BOX)]) for name in folders]).splits) == splits


@pytest.mark.parametrize("kind", ["voc", "coco"])
def test_a_label_whose_photo_is_gone_does_not_take_another_flights(tmp_path, kind):
    if kind == "voc":
        make(tmp_path / "a", [Sample("1.jpg", BOX), Sample("2.jpg", BOX)], kind)
    else:
        make(tmp_path, [Sample("a/1.jpg", BOX), Sample("a/2.jpg", BOX)])
    (tmp_path / "a/1.jpg").unlink()
    save(tmp_path / "b/1.jpg")
    found, _, warnings = read(tmp_path)
    assert found == {"all": {"2.jpg": BOX}}
    assert "Labels without a photo, left out: 1" in warnings and "b/1.jpg" in warnings
