"""What is particular to each format."""

import base64

import pytest

from tests.support.label_files import Sample, coco_labels, make, picture, read, save, voc_label, write
from tfdefect.datasets import load_dataset

BOX = [("nest", [10, 20, 40, 30])]
OTHER = [("damper", [50, 50, 60, 70])]


class TestCoco:
    def test_official_layout_with_the_same_names_in_both_splits(self, tmp_path):
        for split, objects in (("train2017", BOX), ("val2017", OTHER)):
            save(tmp_path / split / "a.jpg")
            write(tmp_path / f"annotations/instances_{split}.json", coco_labels([Sample("a.jpg", objects)]))
        write(tmp_path / "annotations/captions_val2017.json", {"images": [{"file_name": "a.jpg"}]})
        write(tmp_path / "results.json", [{"image_id": 0, "category_id": 2, "bbox": [1, 1, 2, 2], "score": 1}])
        assert read(tmp_path) == ({"train": {"a.jpg": BOX}, "val": {"a.jpg": OTHER}}, "", "")
        assert read(tmp_path / "annotations/instances_val2017.json") == ({"val": {"a.jpg": OTHER}}, "", "")

    def test_classes_match_by_name_and_each_split_keeps_its_ids(self, tmp_path):
        samples = [Sample("a.jpg", BOX + OTHER)]
        for split, ids in (("train", {"nest": 0, "damper": 90}), ("val", {"damper": 1, "nest": 7})):
            write(make(tmp_path / split, samples) / "_annotations.coco.json", coco_labels(samples, ids))
        dataset = load_dataset(tmp_path)
        assert dataset.classes == ("nest", "damper")
        assert [photos[0].annotations.labels.tolist() for photos in dataset.splits.values()] == [[0, 1], [0, 1]]
        assert (dataset.category_ids_of("train"), dataset.category_ids_of("val")) == ((0, 90), (7, 1))
        assert dataset.splits["val"][0].id == 0

    def test_roboflows_parent_category_goes_but_an_unused_class_stays(self, tmp_path):
        labels = coco_labels([Sample("a.jpg", BOX)], {"nest": 2})
        labels["categories"] = [
            {"id": 0, "name": "faults", "supercategory": "none"},
            {"id": 1, "name": "rust", "supercategory": "faults"},
            {"id": 2, "name": "nest", "supercategory": "faults"},
        ]
        write(save(tmp_path / "a.jpg").with_name("labels.json"), labels)
        dataset = load_dataset(tmp_path)
        assert (dataset.classes, dataset.category_ids) == (("rust", "nest"), (1, 2))

    def test_ids_and_names_that_passed_through_a_spreadsheet(self, tmp_path):
        labels = coco_labels([Sample("a b.jpg", BOX)])
        labels["images"][0] |= {"id": 7.0, "file_name": " a\u00a0b.jpg "}
        labels["annotations"][0] |= {"image_id": "7", "category_id": 2.0}
        write(save(tmp_path / "a b.jpg").with_name("labels.json"), labels)
        assert read(tmp_path) == ({"all": {"a b.jpg": BOX}}, "", "")

    def test_crowds_and_mask_areas(self, tmp_path):
        labels = coco_labels([Sample("a.jpg", BOX + OTHER)])
        labels["annotations"][0] |= {"iscrowd": 1, "area": 120}
        write(save(tmp_path / "a.jpg").with_name("labels.json"), labels)
        objects = load_dataset(tmp_path).splits["all"][0].annotations
        assert objects.ignore.tolist() == objects.crowd.tolist() == [True, False]
        assert objects.areas.tolist() == [120, 200]

    @pytest.mark.parametrize(
        ("change", "message"),
        [({"category_id": 5}, "category_id 5 is not among"), ({"bbox": [1, 2]}, "its bbox has 2 values")],
    )
    def test_a_bad_annotation_is_named(self, tmp_path, change, message):
        labels = coco_labels([Sample("a.jpg", BOX)])
        labels["annotations"][0] |= change
        write(save(tmp_path / "a.jpg").with_name("labels.json"), labels)
        assert f"labels.json (annotation 0 of a.jpg): {message}" in read(tmp_path)[1]


class TestVoc:
    def test_devkit_takes_its_splits_from_image_sets(self, tmp_path):
        root = tmp_path / "VOCdevkit/VOC2012"
        for name in "abcde":
            save(root / f"JPEGImages/{name}.jpg")
            write(root / f"Annotations/{name}.xml", voc_label(Sample(f"{name}.jpg", BOX)))
        save(root / "SegmentationClass/a.png")
        for name, text in {"train": "a", "val": "b\n", "trainval": "a\nb\nc", "test": "d", "nest_val": "a -1"}.items():
            write(root / f"ImageSets/Main/{name}.txt", text)
        found, errors, warnings = read(tmp_path)
        assert found == {"train": {"a.jpg": BOX, "c.jpg": BOX}, "val": {"b.jpg": BOX}, "test": {"d.jpg": BOX}}
        assert not errors
        assert "in no split's list, left out: 1" in warnings and "e.jpg" in warnings

    def test_two_label_files_of_one_photo_are_joined(self, tmp_path):
        save(tmp_path / "images/001.jpg")
        write(tmp_path / "labels/damper/001.xml", voc_label(Sample("001", OTHER)))
        write(tmp_path / "labels/nest/001.xml", voc_label(Sample("001", BOX)))
        assert read(tmp_path) == ({"all": {"001.jpg": OTHER + BOX}}, "", "")

    def test_a_stale_filename_loses_to_the_label_files_name(self, tmp_path):
        make(tmp_path, [Sample("a.jpg", BOX), Sample("b.jpg")], "voc")
        write(tmp_path / "b.xml", voc_label(Sample("a.jpg", OTHER)))
        write(tmp_path / "gone.xml", voc_label(Sample("a.jpg", OTHER)))
        found, _, warnings = read(tmp_path)
        assert found == {"all": {"a.jpg": BOX, "b.jpg": OTHER}}
        assert "gone.xml" in warnings

    def test_boxes_never_land_on_another_flights_namesake(self, tmp_path):
        make(tmp_path / "flight1", [Sample("DJI_1.jpg", BOX)], "voc")
        save(tmp_path / "flight2/DJI_2.jpg")
        write(tmp_path / "flight2/DJI_1.xml", voc_label(Sample("DJI_1.jpg", OTHER)))
        found, _, warnings = read(tmp_path)
        assert found == {"all": {"DJI_1.jpg": BOX}}
        assert "flight2" in warnings

    @pytest.mark.parametrize("layout", ["{flight}/{kind}", "{kind}/{flight}", "{flight}"])
    def test_flights_that_reuse_names_keep_their_own_labels(self, tmp_path, layout):
        for flight, objects in (("f1", BOX), ("f2", OTHER)):
            save(tmp_path / layout.format(flight=flight, kind="images") / "1.jpg")
            write(tmp_path / layout.format(flight=flight, kind="xml") / "1.xml", voc_label(Sample("1.jpg", objects)))
        photos = load_dataset(tmp_path).splits["all"]
        assert [photo.annotations.boxes.tolist() for photo in photos] == [[BOX[0][1]], [OTHER[0][1]]]

    def test_difficult_is_ignored_and_parts_are_not_objects(self, tmp_path):
        part = "<part><name>egg</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
        write(
            save(tmp_path / "a.jpg").with_suffix(".xml"),
            voc_label(Sample("a.jpg", BOX), f"<difficult>1</difficult>{part}"),
        )
        objects = load_dataset(tmp_path).splits["all"][0].annotations
        assert (objects.boxes.tolist(), objects.ignore.tolist(), objects.crowd) == ([BOX[0][1]], [True], None)

    @pytest.mark.parametrize("encoding", ["utf-16", "gb2312"])
    def test_xml_declares_its_own_encoding_and_an_empty_file_is_background(self, tmp_path, encoding):
        objects = [("缺陷", BOX[0][1])]
        text = f'<?xml version="1.0" encoding="{encoding}"?>' + voc_label(Sample("a.jpg", objects))
        save(tmp_path / "a.jpg").with_suffix(".xml").write_bytes(text.encode(encoding))
        save(tmp_path / "b.jpg").with_suffix(".xml").touch()
        assert read(tmp_path) == ({"all": {"a.jpg": objects, "b.jpg": []}}, "", "")

    def test_entities_are_refused(self, tmp_path):
        text = '<!DOCTYPE annotation [<!ENTITY e "nest">]>' + voc_label(Sample("a.jpg", BOX)).replace("nest", "&e;")
        write(save(tmp_path / "a.jpg").with_suffix(".xml"), text)
        assert "a.xml: declares XML entities" in read(tmp_path)[1]


class TestYolo:
    LINE = "0 0.25 0.3125 0.3 0.125\n"

    @pytest.mark.parametrize(
        "config",
        [
            "train: images/first\nval: images/second\nnames: [nest]",
            "train: ../images/first\nval: [../images/second]\nnc: 1\nnames: ['nest']",
            "path: /no/such/folder\ntrain: images/first\nval: images/second\nnames:\n  0: nest",
            "train: first.txt\rval: second.txt\rnc:\rnames: [nest]",
        ],
    )
    def test_splits_come_from_the_config(self, tmp_path, config):
        for folder in ("first", "second"):
            save(tmp_path / f"images/{folder}/{folder}.jpg")
            write(tmp_path / f"labels/{folder}/{folder}.txt", self.LINE)
            write(tmp_path / f"{folder}.txt", f"./images/{folder}/{folder}.jpg\n")
        write(tmp_path / "data.yaml", config)
        assert read(tmp_path) == ({"train": {"first.jpg": BOX}, "val": {"second.jpg": BOX}}, "", "")

    def test_a_config_may_point_to_photos_elsewhere_and_validating_on_train_is_no_split(self, tmp_path):
        save(tmp_path / "set/images/a.jpg")
        write(tmp_path / "set/labels/a.txt", "0 0.1 0.25 0.4 0.3 0.2 0.375\n")  # a triangle
        config = write(tmp_path / "configs/x.yaml", "path: ../set\ntrain: images\nval: images\nnames: [no]")
        assert read(config) == ({"all": {"a.jpg": [("no", BOX[0][1])]}}, "", "")

    @pytest.mark.parametrize(
        ("line", "message"),
        [
            ("0 25 25 30 10", "30 looks like pixels"),
            ("1 0.5 0.5 0.1 0.1", "class 1 is not among the 1 class names"),
            ("0 0.5 0.5 0.1 0.1 0.93", "expected a class, then x y width height or a polygon"),
        ],
    )
    def test_a_bad_line_is_refused_with_file_and_line(self, tmp_path, line, message):
        write(make(tmp_path, [Sample("a.jpg", BOX)], "yolo") / "a.txt", f"{self.LINE}\n{line}\n")
        assert f"a.txt:3: {message}" in read(tmp_path)[1]


class TestCsv:
    HEADER = "filename,class,xmin,ymin,xmax,ymax\n"

    @pytest.mark.parametrize(
        "text",
        [
            HEADER + "a.jpg,nest,10.5,20,1040,30\n",
            "Filename;Class;XMin;YMin;XMax;YMax\na.jpg;nest;10,5;20;1.040;30\n",
            HEADER + 'a.jpg,nest,"10,5",20,"1 040,00",30\n',
            HEADER + 'a.jpg,nest,10.5,20,"1,040",30\n',
            "sep=;\nTower survey;;\n\nLabel;File name;x min (px);x max (px);y min (px);y max (px);\n;;;\n"
            " nest ;C:\\photos\\A.JPG;10,5;1040;20;30;\n\n",
            "image\tlabel\tx1\ty1\tx2\ty2\na\tnest\t10.5\t20\t1040\t30",
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nnest,10.5,20,1029.5,10,a.jpg",
            HEADER + "a.jpg,nest,0.00525,0.25,0.52,0.375\n",
        ],
    )
    def test_spreadsheet_habits(self, tmp_path, text):
        write(save(tmp_path / "a.jpg", picture(size=(2000, 80))).with_name("labels.csv"), text)
        assert read(tmp_path) == ({"all": {"a.jpg": [("nest", [10.5, 20, 1040, 30])]}}, "", "")

    @pytest.mark.parametrize(
        ("row", "message"),
        [
            ('a.jpg,nest,"1,040",20,40,30', "1,040 could have a decimal mark or a thousands separator"),
            ("a.jpg,nest,10,5,20,40,30", "7 values under 6 headings"),
            ("a.jpg,nest,10,20,,30", "'' is not a number"),
        ],
    )
    def test_a_doubtful_row_is_refused_with_its_line(self, tmp_path, row, message):
        write(save(tmp_path / "a.jpg").with_name("labels.csv"), self.HEADER + row)
        assert f"labels.csv:2: {message}" in read(tmp_path)[1]

    def test_two_spellings_of_a_name_are_one_photo(self, tmp_path):
        text = f"{self.HEADER}a b.jpg,nest,10,20,40,30\na\u00a0b.jpg,damper,50,50,60,70"
        assert read(write(save(tmp_path / "a b.jpg").with_name("l.csv"), text)) == (
            {"all": {"a b.jpg": BOX + OTHER}},
            "",
            "",
        )

    def test_a_split_column(self, tmp_path):
        save(tmp_path / "photos/a.jpg"), save(tmp_path / "photos/b.jpg")
        write(tmp_path / "labels.csv", f"split,{self.HEADER}TRAIN,a.jpg,nest,10,20,40,30\nValidation,b.jpg")
        assert read(tmp_path) == ({"train": {"a.jpg": BOX}, "val": {"b.jpg": []}}, "", "")


def test_a_cut_tfrecord_names_its_record(tmp_path):
    (file,) = make(tmp_path, [Sample("a.jpg", BOX), Sample("b.jpg", BOX)], "tfrecord").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert "(record 2): cut short" in read(tmp_path)[1]


def test_cvat_shapes(tmp_path):
    shapes = """<box label="a" xtl="30" ytl="35" xbr="70" ybr="45" rotation="90"/>
        <polygon label="a" points="1,2;9,4;5,8"/>
        <ellipse label="a" cx="50" cy="40" rx="7" ry="1" rotation="45"/>
        <mask label="a" rle="0,12" left="3" top="4" width="3" height="4"/>
        <tag label="a"/>"""
    text = f'<annotations><image name="a.jpg" width="100" height="80">{shapes}</image></annotations>'
    write(save(tmp_path / "a.jpg").with_name("annotations.xml"), text)
    found, _, warnings = read(tmp_path)
    assert [box for _, box in found["all"]["a.jpg"]] == [[45, 20, 55, 60], [1, 2, 9, 8], [45, 35, 55, 45], [3, 4, 6, 8]]
    assert not warnings


def test_labelme_shapes_and_an_embedded_photo(tmp_path):
    shapes = [
        {"label": "a", "shape_type": "rectangle", "points": [[40, 30], [10, 20]]},
        {"label": "a", "shape_type": "circle", "points": [[50, 40], [53, 44]]},
        {"label": "a", "shape_type": "polygon", "points": [[1, 2], [9, 4], [5, 8]], "group_id": 0},
        {"label": "a", "shape_type": "polygon", "points": [[20, 2], [29, 4], [25, 9]], "group_id": 0},
    ]
    content = base64.b64encode(save(tmp_path / "elsewhere.jpg").read_bytes()).decode()
    write(tmp_path / "set/a.json", {"shapes": shapes, "imagePath": "..\\x\\a.jpg", "imageData": content})
    boxes = [[10, 20, 40, 30], [45, 35, 55, 45], [1, 2, 29, 9]]
    assert read(tmp_path / "set") == ({"all": {"a.jpg": [("a", box) for box in boxes]}}, "", "")


def test_label_studio_shapes_and_unfinished_tasks(tmp_path):
    def result(kind, **value):
        return {"id": kind, "type": kind, "original_width": 100, "original_height": 80, "value": value}

    results = [
        result("rectanglelabels", x=50, y=25, width=30, height=12.5, rotation=90, rectanglelabels=["a"]),
        result("ellipselabels", x=50, y=50, radiusX=10, radiusY=10, ellipselabels=["a"]),
        result("polygon", points=[[10, 25], [40, 30], [20, 37.5]]),
        result("labels", labels=["b"]) | {"id": "polygon"},
    ]
    annotations = [{"result": results, "ground_truth": True}, {"result": [], "updated_at": "2030"}]
    tasks = [
        {"annotations": annotations, "data": {"image": "/data/local-files/?d=photos/a%20b.jpg"}},
        {"annotations": [{"result": [], "was_cancelled": True}], "data": {"image": "skipped.jpg"}},
    ]
    save(tmp_path / "a b.jpg"), save(tmp_path / "skipped.jpg")
    found, _, warnings = read(write(tmp_path / "export.json", tasks))
    assert found == {"all": {"a b.jpg": [("a", [40, 20, 50, 50]), ("a", [40, 32, 60, 48]), ("b", [10, 20, 40, 30])]}}
    assert "skipped.jpg" in warnings
