"""Nothing in a label file is passed over in a way that moves a box, or makes a photo background."""

import numpy as np
import pytest

from tests.support.label_files import FORMATS, Sample, as_coco, as_voc, coco_labels, make, read, save, voc_label, write
from tfdefect.cli.main import main
from tfdefect.media.photos import read_photo

BOX = [("nest", [10, 20, 40, 30])]
OTHER = [("damper", [50, 50, 60, 70])]
TURNED = {"all": {"a.jpg": [("nest", [20, 10, 30, 40])]}}  # `BOX` after a quarter turn about its centre
CORNERS = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>40</xmax><ymax>30</ymax></bndbox>"
HEADER = "filename,class,xmin,ymin,xmax,ymax"


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "a.jpg").parent


def coco_with(folder, **fields):
    labels = coco_labels([Sample("a.jpg", BOX)])
    labels["annotations"][0] |= fields
    return write(folder / "l.json", labels)


def voc_with(folder, content):
    return write(folder / "a.xml", f"<annotation>{content}</annotation>").parent


def test_cvats_rotation_is_followed_in_its_coco_and_voc_exports(folder):
    assert read(coco_with(folder, segmentation=[], attributes={"rotation": 90.0})) == (TURNED, "", "")
    outline = coco_with(folder, segmentation=[[10, 20, 40, 20, 40, 30]], attributes={"rotation": 90.0})
    assert read(outline)[0] == {"all": {"a.jpg": BOX}}
    attributes = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    assert read(write(folder / "a.xml", voc_label(Sample("a.jpg", BOX), attributes))) == (TURNED, "", "")


def test_rolabelimgs_angle_is_in_radians(folder):
    box = "<robndbox><cx>25</cx><cy>25</cy><w>30</w><h>10</h><angle>1.570796</angle></robndbox>"
    assert read(voc_with(folder, f"<object><name>nest</name>{box}</object>")) == (TURNED, "", "")


@pytest.mark.parametrize("angle", [0, 30])
def test_an_angle_of_unknown_meaning_is_refused(folder, angle):
    shape = {"label": "nest", "shape_type": "rectangle", "points": [[10, 20], [40, 30]], "rotation": angle}
    for file in (
        coco_with(folder, angle=angle),
        write(folder / "l.csv", f"{HEADER},Rotation (deg)\na.jpg,nest,10,20,40,30,{angle}"),
        write(folder / "a.xml", voc_label(Sample("a.jpg", BOX), f"<rotation>{angle}</rotation>")),
        write(folder / "a.json", {"shapes": [shape]}),
    ):
        found, errors, _ = read(file)
        assert "30, which this format does not define" in errors if angle else found == {"all": {"a.jpg": BOX}}


@pytest.mark.parametrize("bbox", [[], None, [10, 20, 30, 10, 0.5]])
def test_a_bbox_that_is_not_four_numbers_is_named_with_its_photo(folder, bbox):
    assert f"(annotation 0 of a.jpg): its bbox has {len(bbox or ())} values" in read(coco_with(folder, bbox=bbox))[1]


@pytest.mark.parametrize(
    "wrapped", ["<objects><object>{}</object></objects>", "<outputs><object><item>{}</item></object></outputs>"]
)
def test_voc_boxes_are_found_in_any_wrapper(folder, wrapped):
    assert read(voc_with(folder, wrapped.format(f"<name>nest</name>{CORNERS}"))) == ({"all": {"a.jpg": BOX}}, "", "")


def test_a_voc_object_may_have_two_boxes(folder):
    content = f"<object><name>nest</name>{CORNERS}{CORNERS.replace('40', '50')}</object>"
    assert read(voc_with(folder, content))[0] == {"all": {"a.jpg": [*BOX, ("nest", [10, 20, 50, 30])]}}


def test_a_photo_whose_labels_are_of_an_unknown_shape_is_not_background(tmp_path):
    def task(kind, **fields):
        return [{"data": {"image": "a.jpg"}, "annotations": [{"result": [{"type": kind, **fields}]}]}]

    strays = coco_labels([Sample("a.jpg", BOX)])
    strays["annotations"][0]["image_id"] = "a.jpg"
    cvat = '<image name="a.jpg"><tag label="x"/></image><image name="gone.jpg"><polygon label="x"/></image>'
    for number, (name, content) in enumerate(
        [
            ("a.xml", "<annotation><object><name>x</name><polygon><x1>1</x1></polygon></object></annotation>"),
            ("a.xml", "<annotation><regions><region><x>1</x></region></regions></annotation>"),
            ("l.xml", f"<annotations>{cvat}</annotations>"),
            ("a.json", {"shapes": [{"label": "x", "shape_type": "ellipse", "points": [[5, 5], [9, 9]]}]}),
            ("l.json", task("bitmasklabels", original_width=100, value={"imageDataURL": ""})),
            ("l.json", task("labels", value={"x": 1, "labels": ["x"]})),
            ("l.json", strays),
        ]
    ):
        found, _, warnings = read(write(save(tmp_path / f"{number}/a.jpg").with_name(name), content).parent)
        assert not found and "not all read, left out: 1" in warnings, content


def test_records_with_other_feature_names_are_not_background(folder):
    import tensorflow as tf

    features = {"image/filename": {"bytes_list": {"value": [b"a.jpg"]}}, "objects/bbox": {"float_list": {"value": [0]}}}
    with tf.io.TFRecordWriter(str(folder / "a.tfrecord")) as writer:
        writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    assert "it has objects/bbox, but no image/object/bbox/xmin (in a.jpg)" in read(folder)[1]


def test_a_label_studio_relation_is_passed_over(tmp_path):
    file = make(tmp_path, [Sample("a.jpg", BOX + OTHER)], "label-studio") / "export.json"
    write(file, file.read_text().replace('"result": [', '"result": [{"type": "relation", "from_id": "p"}, '))
    assert read(tmp_path) == ({"all": {"a.jpg": BOX + OTHER}}, "", "")


def test_fractions_in_a_table_may_overshoot(folder):
    found, _, warnings = read(write(folder / "l.csv", f"{HEADER}\na.jpg,x,0.1,0.1,0.4,0.4\na.jpg,x,0.7,0.5,1.02,0.9"))
    assert found["all"]["a.jpg"] == [("x", [10, 8, 40, 32]), ("x", [70, 40, 100, 72])] and "clipped: 1" in warnings


@pytest.mark.parametrize("kind", ["coco", "voc", "csv", "cvat", "labelme"])
def test_fractions_among_pixels_are_refused(tmp_path, kind):
    samples = [Sample("a.jpg", BOX), Sample("b.jpg", [("nest", [0.1, 0.2, 0.4, 0.9])])]
    errors = read(make(tmp_path, samples, kind))[1]
    assert "Boxes in fractions of their photo" in errors and "in b.jpg" in errors


@pytest.mark.parametrize("corrected", [[("nest", [12, 20, 40, 30])], [], OTHER])
def test_a_corrected_copy_of_the_labels_is_not_merged_with_the_original(tmp_path, corrected):
    make(tmp_path, [Sample("a.jpg", BOX + OTHER), Sample("b.jpg", BOX)])
    write(tmp_path / "corrected.json", coco_labels([Sample("a.jpg", corrected), Sample("b.jpg", BOX)]))
    assert "corrected.json: the 'nest' boxes of a.jpg differ" in read(tmp_path)[1]
    assert read(tmp_path, labels="corrected.json") == ({"all": {"a.jpg": corrected, "b.jpg": BOX}}, "", "")


def test_two_folders_of_voc_files_that_disagree_are_refused(folder):
    as_voc(folder / "first", [Sample("a.jpg", BOX)]), as_voc(folder / "second", [Sample("a.jpg")])
    assert "Label files that disagree" in read(folder)[1]
    assert read(folder, labels="first") == ({"all": {"a.jpg": BOX}}, "", "")


@pytest.mark.parametrize("kind", ["voc", "yolo", "coco"])
def test_the_label_file_that_lies_nearer_to_the_photo_does_not_win(tmp_path, kind):
    make(tmp_path / "images", [Sample("a.jpg"), Sample("b.jpg", BOX)], kind)
    FORMATS[kind](tmp_path / "labels", [Sample("a.jpg", BOX)])
    assert "the 'nest' boxes of a.jpg differ" in read(tmp_path)[1]


def test_a_small_overshoot_and_a_stated_upright_size_turn_no_box(tmp_path):
    save(tmp_path / "a.jpg", orientation=6)
    assert read(write(tmp_path / "l.csv", f"{HEADER}\na.jpg,x,50,20,84,30"))[0] == {
        "all": {"a.jpg": [("x", [50, 20, 80, 30])]}
    }
    labels = write(tmp_path / "l.json", coco_labels([Sample("a.jpg", [("x", [50, 20, 95, 30])], (80, 100))]))
    assert read(labels)[0] == {"all": {"a.jpg": [("x", [50, 20, 80, 30])]}}


def test_a_tool_that_states_the_stored_size_for_upright_labels_needs_the_users_word(tmp_path):
    save(tmp_path / "a.jpg", orientation=6), save(tmp_path / "b.jpg", orientation=6)
    low = [("nest", [10, 70, 40, 98])]
    assert "--exif" in read(make(tmp_path, [Sample("a.jpg", BOX), Sample("b.jpg", low)]))[1]
    assert read(tmp_path, exif="applied") == ({"all": {"a.jpg": BOX, "b.jpg": low}}, "", "")


def test_other_metadata_does_not_cost_a_background_photo(folder):
    assert read(voc_with(folder, "<gps><lat>50</lat></gps>")) == ({"all": {"a.jpg": []}}, "", "")
    table = write(folder / "l.csv", f"{HEADER},angle\na.jpg,nest,10,20,40,30,oblique")
    assert read(table) == ({"all": {"a.jpg": BOX}}, "", "")


def test_files_that_label_different_classes_are_joined(folder):
    as_coco(folder, [Sample("a.jpg", BOX)])
    write(folder / "dampers.json", coco_labels([Sample("a.jpg", OTHER)]))
    assert read(folder) == ({"all": {"a.jpg": BOX + OTHER}}, "", "")


def marked_photo(path, orientation, box):
    """Saves a photo with a white `box` in its stored pixels. Returns that box in the upright photo."""
    stored = np.zeros((80, 100, 3), np.uint8)
    stored[box[1] : box[3], box[0] : box[2]] = 255
    ys, xs = np.nonzero(read_photo(save(path, stored, orientation))[..., 0])
    return [("nest", [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])]


def test_a_box_that_only_the_stored_frame_holds_shows_the_frame_of_the_others_too(tmp_path):
    boxes = {"a.png": (6, [60, 10, 95, 30]), "b.png": (8, [10, 20, 40, 30]), "c.png": (3, [10, 20, 40, 30])}
    expected = {name: marked_photo(tmp_path / name, *rest) for name, rest in boxes.items()}
    lines = [f"{name},nest,{','.join(map(str, box))}" for name, (_, box) in boxes.items()]
    assert read(write(tmp_path / "l.csv", "\n".join([HEADER, *lines])))[:2] == ({"all": expected}, "")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_user_can_say_that_the_labelling_tool_ignored_exif(tmp_path, orientation):
    expected = marked_photo(tmp_path / "a.png", orientation, BOX[0][1])
    assert read(make(tmp_path, [Sample("a.png", BOX)], "yolo"), exif="ignored")[0] == {"all": {"a.png": expected}}
    assert read(tmp_path, exif="applied")[2] == ""


def test_check_counts_the_photos_whose_frame_is_unknown_and_draws_one(tmp_path, capsys):
    save(tmp_path / "set/turned.jpg", orientation=6)
    make(tmp_path / "set", [Sample(f"{name}.jpg", BOX) for name in ("turned", *range(40))], "yolo")
    assert main(["data", "check", str(tmp_path / "set"), "--out", str(tmp_path)]) == 0
    assert "add `--exif ignored`: 1" in capsys.readouterr().out
    first = (tmp_path / "data.html").read_text(encoding="utf-8").split("<figcaption><b>")[1]
    assert first.startswith("turned.jpg") and "Turned by its EXIF tag" in first


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "tfrecord"])
@pytest.mark.parametrize(
    ("in_label", "on_disk"),
    [
        ("0f6142fb-a.jpg", "a.jpg"),
        ("a.jpg", "0f6142fb__a.jpg"),
        ("tower%201.jpg", "tower 1.jpg"),
        ("tower 1.jpg", "tower%201.jpg"),
        ("0f6142fb-DJI_0001_2.jpg", "DJI 0001 (2).JPG"),
        ("caf\u00e9.jpg", "cafe\u0301.jpg"),
    ],
)
def test_every_format_finds_a_photo_under_the_names_that_tools_give_it(tmp_path, kind, in_label, on_disk):
    (make(tmp_path, [Sample(in_label, BOX)], kind) / in_label).rename(tmp_path / on_disk)
    if kind == "label-studio":  # its writer adds a prefix of its own
        write(tmp_path / "export.json", (tmp_path / "export.json").read_text().replace("0a1b2c3d-", ""))
    assert read(tmp_path) == ({"all": {on_disk: BOX}}, "", "")


@pytest.mark.parametrize(
    ("in_label", "on_disk"),
    [("20260101-a.jpg", "a.jpg"), ("15032026-a.jpg", "a.jpg"), ("0f6142fb-a.jpg", "12ab34cd-a.jpg")],
)
def test_a_date_and_another_upload_are_other_photos(tmp_path, in_label, on_disk):
    (make(tmp_path, [Sample(in_label, BOX)]) / in_label).rename(tmp_path / on_disk)
    assert read(tmp_path)[0] == {}
