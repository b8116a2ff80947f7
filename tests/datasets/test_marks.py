"""What labels say besides boxes: splits, crowds, lines and points, and the names that uploads get."""

import pytest

from tests.support.label_files import read, save, write
from tfdefect.datasets import load_dataset

HEADER = "filename,class,xmin,ymin,xmax,ymax"


def cvat(**shapes):
    images = "".join(f'<image name="{name}.jpg">{shape}</image>' for name, shape in shapes.items())
    return f"<annotations>{images}</annotations>"


def task(name, *results):
    return {"data": {"image": name}, "annotations": [{"result": results}]}


@pytest.fixture
def folder(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.jpg")
    return tmp_path


def test_an_unknown_split_in_a_table_is_an_error(folder):
    rows = "a.jpg,x,1,1,9,9,eval\nb.jpg,x,1,1,9,9,holdout\nc.jpg,x,1,1,9,9,tset"
    found, errors, _ = read(write(folder / "l.csv", f"{HEADER},split\n{rows}"))
    assert {split: list(photos) for split, photos in found.items()} == {"val": ["a.jpg"], "test": ["b.jpg"]}
    assert "l.csv:4: 'tset' is not a split" in errors


def test_a_table_may_mark_both_crowds_and_difficult_objects(folder):
    rows = "a.jpg,x,1,1,9,9,0,1\na.jpg,x,2,2,9,9,1,0\na.jpg,x,3,3,9,9,0,0"
    (photo,) = load_dataset(write(folder / "l.csv", f"{HEADER},difficult,iscrowd\n{rows}")).splits["all"]
    assert (photo.annotations.ignore.tolist(), photo.annotations.crowd.tolist()) == ([1, 1, 0], [1, 0, 0])


@pytest.mark.parametrize("name", ["is_crowd", "iscrowd", "isCrowd"])
def test_cvat_crowds_in_any_spelling(folder, name):
    box = f'<box label="x" xtl="1" ytl="1" xbr="9" ybr="9"><attribute name="{name}">true</attribute></box>'
    (photo,) = load_dataset(write(folder / "l.xml", cvat(a=box))).splits["all"]
    assert photo.annotations.ignore.tolist() == [True]


@pytest.mark.parametrize("tool", ["cvat", "labelme"])
def test_a_line_becomes_a_box_and_a_photo_with_a_point_is_not_background(folder, tool):
    shapes = {"a": [[5, 5], [40, 30]], "b": [[5, 5], [40, 5]], "c": [[5, 5]]}
    if tool == "cvat":
        line = '<{} label="crack" points="{}"/>'.format
        a, b, c = line("polyline", "5,5;40,30"), line("polyline", "5,5;40,5"), line("points", "5,5")
        write(folder / "l.xml", cvat(a=a, b=b, c=c))
    else:
        for name, points in shapes.items():
            shape = {"label": "crack", "points": points, "shape_type": "line" if points[1:] else "point"}
            write(folder / f"{name}.json", {"shapes": [shape]})
    found, errors, warnings = read(folder)
    assert (found, errors) == ({"all": {"a.jpg": [("crack", [5, 5, 40, 30])]}}, "")
    assert "not all read, left out: 2" in warnings and "without labels" not in warnings


def test_label_studio_uploads_are_found_and_key_points_are_not_background(folder):
    save(folder / "DJI 0001 (2).jpg")
    point = {"type": "keypointlabels", "value": {"x": 5, "y": 5, "keypointlabels": ["crack"]}}
    write(folder / "l.json", [task("/data/upload/1/abcdef12-DJI_0001_2.jpg"), task("a.jpg", point)])
    assert read(folder)[0] == {"all": {"DJI 0001 (2).jpg": []}}
