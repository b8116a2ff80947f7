import json
import shutil

import cv2
import numpy as np
import pytest

from tests.support.label_files import Sample, make, picture, save
from tfdefect.api.convert import convert_dataset
from tfdefect.config import preset
from tfdefect.datasets import load_dataset
from tfdefect.datasets.leaks.copies import find_similar
from tfdefect.datasets.leaks.manifest import describe_splits, trained_on
from tfdefect.datasets.prepare import prepare_for_training
from tfdefect.errors import UserError
from tfdefect.media.photos import read_photo

BOX = [("nest", [10, 20, 40, 30])]
COPIES = {
    "exact": lambda pixels: pixels,
    "mirrored": lambda pixels: pixels[:, ::-1],
    "upside-down": lambda pixels: pixels[::-1],
    "turned": np.rot90,
    "halved": lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5),
    "stretched": lambda pixels: cv2.resize(pixels, (256, 256)),
}


def data_settings(**settings):
    return preset("demo").with_settings({"data": settings}).data


def with_defect(pixels):
    marked = pixels.copy()
    marked[60:64, 70:74] ^= 0x40
    return marked


def labelled(folder, pictures, quality=90):
    """A COCO folder of {name: pixels}."""
    for name, pixels in pictures.items():
        save(folder / name, pixels, quality=quality)
    return make(folder, [Sample(name, BOX, pixels.shape[1::-1]) for name, pixels in pictures.items()])


def names(photos):
    return {photo.path.name for photo in photos}


def distinct(count, objects=lambda number: BOX, name="{}.jpg".format):
    return [Sample(name(number), objects(number)) for number in range(count)]


@pytest.fixture
def leaky(tmp_path):
    """Training has copies of a val photo and of a test photo, and two look-alikes."""
    val, test, own = (picture(seed, (200, 160)) for seed in range(3))
    labelled(tmp_path / "set/val", {"val.jpg": val})
    labelled(tmp_path / "set/test", {"test.jpg": test})
    train = {f"{name}.jpg": change(val) for name, change in COPIES.items()} | {"of-test.jpg": test[:, ::-1]}
    train |= {"own.jpg": own, "defect.jpg": with_defect(val), "next-frame.jpg": val[3:, 3:]}
    labelled(tmp_path / "set/train", train, quality=75)
    return tmp_path / "set"


def test_copies_leave_training_and_are_listed_but_look_alikes_stay(leaky, caplog):
    dataset = prepare_for_training(leaky)
    assert names(dataset.splits["train"]) == {"own.jpg", "defect.jpg", "next-frame.jpg"}
    assert (names(dataset.splits["val"]), names(dataset.splits["test"])) == ({"val.jpg"}, {"test.jpg"})
    left_out = describe_splits(dataset)["left_out"]
    assert len(left_out) == 7 and {"name": "train/of-test.jpg", "copy_of": "test/test.jpg"} in left_out
    assert "left out of training: 7" in caplog.text and "no copy, kept: 2" in caplog.text


def test_folds_hold_no_copy_of_a_test_photo(leaky):
    dataset = prepare_for_training(leaky, data_settings(folds=2))
    sides = sorted((names(dataset.splits[split]) for split in ("train", "val")), key=len)
    assert sides == [{"own.jpg"}, {"val.jpg", "defect.jpg", "next-frame.jpg", *(f"{name}.jpg" for name in COPIES)}]


def test_a_mirrored_copy_of_a_featureless_photo_is_found(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    photos = load_dataset(labelled(tmp_path, {"a.jpg": noise, "b.jpg": noise[:, ::-1]})).splits["all"]
    assert [pair.is_copy for pair in find_similar(photos[:1], photos[1:])] == [True]


@pytest.mark.parametrize("name", ["idd", "cplid"])
def test_real_photos_copies_are_confirmed_and_a_four_pixel_defect_is_not(shared_data, tmp_path, name):
    originals = load_dataset(shared_data / name).splits["val"][:: 80 if name == "cplid" else 20]
    made = {}
    for photo in originals:
        pixels = read_photo(photo.path)
        made |= {
            f"{kind}-{photo.id}.jpg": change(pixels) for kind, change in (COPIES | {"defect": with_defect}).items()
        }
    photos = load_dataset(labelled(tmp_path, made, quality=60)).splits["all"]
    found = {pair.photo.name: pair.is_copy for pair in find_similar(photos, originals)}
    assert found == {name: not name.startswith("defect") for name in made}


def test_a_run_knows_its_training_photos_wherever_they_are_and_however_they_were_saved(leaky, tmp_path):
    description = json.loads(json.dumps(describe_splits(prepare_for_training(leaky))))
    moved = shutil.move(leaky, tmp_path / "moved")
    assert describe_splits(prepare_for_training(moved)) == description
    assert trained_on(description, load_dataset(moved).splits["val"]) == []

    own = read_photo(moved / "train/own.jpg")
    other = labelled(
        tmp_path / "other", {"new.jpg": picture(77), "mirrored.jpg": own[:, ::-1], "small.jpg": COPIES["halved"](own)}
    )
    assert names(trained_on(description, load_dataset(other).splits["all"])) == {"mirrored.jpg", "small.jpg"}


def test_the_description_changes_with_a_label_or_a_photo(tmp_path):
    before = describe_splits(load_dataset(make(tmp_path, distinct(3))))["splits"]["all"]
    save(tmp_path / "0.jpg", picture(99))
    make(tmp_path, distinct(3, lambda number: [("nest", [10, 20, 41, 30])] if number == 1 else BOX))
    after = describe_splits(load_dataset(tmp_path))["splits"]["all"]
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, False, True]


def test_a_made_split_is_seeded_and_has_each_class_on_both_sides(tmp_path):
    make(tmp_path, distinct(50, lambda n: [("rare", BOX[0][1]), *BOX] if n < 2 else [] if n < 15 else BOX))
    splits = [prepare_for_training(tmp_path, data_settings(split_seed=seed)).splits for seed in (0, *range(12))]
    for split in splits:
        assert [{len(photo.annotations) for photo in photos} for photos in split.values()] == [{0, 1, 2}] * 2
        assert len(names(split["train"]) | names(split["val"])) == len(split["train"] + split["val"]) == 50
    assert np.mean([len(split["val"]) for split in splits]) == pytest.approx(10, abs=2)
    assert names(splits[0]["val"]) == names(splits[1]["val"]) != names(splits[2]["val"])


def test_a_photo_keeps_its_side_as_the_set_grows_moves_and_is_renamed(tmp_path):
    def validated(*paths):
        return {photo.path.read_bytes() for photo in prepare_for_training(paths).splits["val"]}

    pictures = {f"{number}.jpg": picture(number) for number in range(97)}
    before = validated(labelled(tmp_path / "old", dict(list(pictures.items())[:87])))
    added = {path.read_bytes() for path in labelled(tmp_path / "new", dict(list(pictures.items())[87:])).iterdir()}
    assert len(before) > 10 and validated(tmp_path / "new", tmp_path / "old") - added == before
    assert validated(labelled(tmp_path / "all", {f"x{name}": one for name, one in pictures.items()})) - added == before


def test_what_a_starting_model_or_its_own_start_trained_on_never_validates(tmp_path):
    old, new = make(tmp_path / "old", distinct(20)), make(tmp_path / "new", distinct(20, name="n{}.jpg".format), seed=5)
    first = prepare_for_training(old)
    record = describe_splits(prepare_for_training(new), describe_splits(first))  # fine-tuned on the new ones alone
    for settings in ({"split_seed": 1}, {"val_fraction": 0.5}, {"folds": 2}):
        splits = prepare_for_training([old, new], data_settings(**settings), record).splits
        assert splits["val"] and not names(splits["val"]) & names(first.splits["train"])

    make(tmp_path / "own/train", distinct(2), seed=9)
    shutil.copytree(old, tmp_path / "own/val")
    assert names(prepare_for_training(tmp_path / "own", earlier=record).splits["val"]) == names(first.splits["val"])


def test_folds_validate_every_photo_once_and_keep_relatives_together(tmp_path):
    pictures = {}
    for number in range(6):
        pixels = picture(number, (200, 160))
        pictures |= {
            f"p{number}_{name}.jpg": change(pixels) for name, change in (COPIES | {"defect": with_defect}).items()
        }
        # Roboflow's variants may be cropped and sheared past recognition.
        pictures |= {f"r{number}_jpg.rf.{variant:032x}.jpg": picture([number, variant + 1]) for variant in range(3)}
    labelled(tmp_path, pictures)
    validated = []
    for fold in range(3):
        splits = prepare_for_training(tmp_path, data_settings(folds=3, fold=fold)).splits
        assert not {name[:2] for name in names(splits["train"])} & {name[:2] for name in names(splits["val"])}
        assert 17 <= len(splits["val"]) <= 23
        validated += names(splits["val"])
    assert sorted(validated) == sorted(pictures)


@pytest.mark.parametrize(("group_by", "key"), [("folder", lambda name: name[:2]), (r"tower(\d)", lambda name: name[8])])
def test_grouping_by_flight_or_tower(tmp_path, group_by, key):
    make(tmp_path, distinct(25, name=lambda number: f"f{number // 5}/tower{number % 5}.jpg"))
    splits = prepare_for_training(tmp_path, data_settings(group_by=group_by)).splits
    assert len(splits["val"]) in (5, 10) and len({key(photo.name) for photo in splits["val"]}) == len(splits["val"]) / 5


def test_a_set_without_splits_is_split_when_merged_with_one_that_has_them(tmp_path):
    make(tmp_path / "theirs/train", distinct(3), seed=1), make(tmp_path / "theirs/val", distinct(2), seed=2)
    splits = prepare_for_training([tmp_path / "theirs", make(tmp_path / "ours", distinct(5), seed=3)]).splits
    assert [photo.source for photo in splits["val"]][:3] == ["theirs", "theirs", "ours"]
    assert len({photo.id for photo in splits["train"]}) + len(splits["val"]) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 5}, "only 3 group"),
        ({"group_by": "folder"}, "only 1 group"),
        ({"group_by": "tower"}, "does not match '0.jpg'"),
        ({"group_by": "("}, "regular expression"),
        ({"folds": 2, "fold": 2}, "fold counts from 0"),
    ],
)
def test_splits_that_cannot_be_made(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        prepare_for_training(make(tmp_path, distinct(3)), data_settings(**options))


def test_own_splits_that_share_every_photo_or_a_named_group_are_refused(tmp_path):
    make(tmp_path / "a/train", distinct(2)), make(tmp_path / "a/val", distinct(2))
    with pytest.raises(UserError, match="every training photo is a copy"):
        prepare_for_training(tmp_path / "a")
    make(tmp_path / "b/train", distinct(2)), make(tmp_path / "b/val", distinct(2), seed=1)
    with pytest.raises(UserError, match="share 2 group"):
        prepare_for_training(tmp_path / "b", data_settings(group_by=r"\d"))


def test_a_truncated_photo_is_named_before_training(tmp_path):
    path = make(tmp_path, distinct(4)) / "2.jpg"
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match=r"2\.jpg: cut short"):
        prepare_for_training(tmp_path)


def test_converting_names_damage_even_if_no_photo_is_whole(tmp_path):
    path = make(tmp_path / "set", distinct(1)) / "0.jpg"
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match=r"0\.jpg: cut short"):
        convert_dataset(tmp_path / "set", "coco", tmp_path / "out")


def test_merged_photos_follow_their_relatives_in_the_other_sets_splits(tmp_path):
    labelled(tmp_path / "theirs/train", {f"t{n}.jpg": picture(n) for n in range(6)} | {"tower1.jpg": picture(10)})
    labelled(tmp_path / "theirs/val", {"tower2.jpg": picture(11)})
    copies = {f"tower{10 + n}.jpg": picture(n)[:, ::-1] for n in range(6)}
    labelled(tmp_path / "ours", copies | {"tower1b.jpg": picture(12), "tower2b.jpg": picture(13)})
    paths = [tmp_path / "theirs", tmp_path / "ours"]
    assert not names(prepare_for_training(paths, data_settings(val_fraction=0.5)).splits["val"]) & set(copies)
    assert names(prepare_for_training(paths, data_settings(group_by=r"tower(\d+)")).splits["val"]) == {
        "tower2.jpg",
        "tower2b.jpg",
    }


def test_blank_frames_are_not_copies(tmp_path):
    for split in ("train", "val"):
        labelled(tmp_path / split, {"a.jpg": np.ones((80, 100, 3), np.uint8)})
    dataset = prepare_for_training(tmp_path)
    assert (len(dataset.splits["train"]), dataset.left_out) == (1, ())
