import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.label_files import Sample, make, picture, read, save, voc_label, write
from tfdefect.cli.main import main
from tfdefect.config import preset
from tfdefect.datasets import load_dataset
from tfdefect.datasets.statistics import compute_box_stats
from tfdefect.media.photos import read_photo

BOX = [("nest", [10.25, 20, 40, 30.5])]


def data(*arguments):
    return main(["data", *map(str, arguments)])


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
@pytest.mark.parametrize("splits", [[""], ["train", "val", "test"]])
def test_convert_keeps_records_and_writes_upright_pixels(tmp_path, to, splits):
    for split in splits:
        turned = save(tmp_path / "in" / split / "turned.jpg", orientation=6)
        make(
            turned.parent,
            [Sample("turned.jpg", BOX, (80, 100)), Sample("塔.png", [("<no>", [0, 0, 100, 80])]), Sample("c.jpg")],
            "csv",
        )
    assert data("convert", tmp_path / "in", "--to", to, "--out", tmp_path / "out") == 0
    assert read(tmp_path / "out") == read(tmp_path / "in")
    with Image.open(next((tmp_path / "out").rglob("turned.jpg"))) as image:
        assert not image.getexif()
        assert np.abs(np.asarray(image, int) - read_photo(turned)).mean() < 2
    if to == "coco":
        assert {path.stem for path in (tmp_path / "out").glob("*.json")} == {split or "all" for split in splits}


def test_convert_keeps_namesakes_apart_and_never_overwrites(tmp_path, capsys):
    make(tmp_path / "in", [Sample("f1/a.jpg", BOX), Sample("f2/a.jpg"), Sample("f2/A.png")])
    assert data("convert", tmp_path / "in", "--to", "voc", "--out", tmp_path / "out") == 0
    assert read(tmp_path / "out")[0] == {"all": {"a.jpg": BOX, "A-2.png": [], "a-3.jpg": []}}
    assert data("convert", tmp_path / "in", "--to", "coco", "--out", tmp_path / "out") == 2
    assert "already exists" in capsys.readouterr().err


def test_ignored_objects_stay_ignored_and_never_become_background(tmp_path):
    make(tmp_path / "in", [Sample("a.jpg", BOX), Sample("b.jpg", BOX)], "voc")
    write(tmp_path / "in/a.xml", voc_label(Sample("a.jpg", BOX), "<difficult>1</difficult>"))
    for to, expected in {"coco": [[True], [False]], "voc": [[True], [False]], "yolo": [[False]]}.items():
        data("convert", tmp_path / "in", "--to", to, "--out", tmp_path / to)
        assert [photo.annotations.ignore.tolist() for photo in load_dataset(tmp_path / to).splits["all"]] == expected


def test_an_export_without_photos_converts_its_labels(tmp_path):
    (make(tmp_path / "in", [Sample("a.jpg", BOX)], "cvat") / "a.jpg").unlink()
    assert data("convert", tmp_path / "in", "--to", "coco", "--out", tmp_path / "out") == 0
    written = json.loads((tmp_path / "out/all.json").read_text())
    assert written["images"] == [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}]
    assert written["annotations"][0]["bbox"] == [10.25, 20, 29.75, 10.5]


def test_check_names_every_problem_on_screen_and_page_and_exits_with_1(tmp_path, capsys):
    name = "<script>$x^</script>"
    samples = [
        Sample("a.jpg", [(name, [10, 10, 30, 30])], (3000, 300)),
        Sample("b.jpg", [(name, [500, 1, 600, 9]), ("other", [1, 1, 50, 50])]),
        Sample("c.jpg"),
    ]
    cut = make(tmp_path / "in", samples, "voc") / "c.jpg"
    cut.write_bytes(cut.read_bytes()[:-200])
    assert data("check", tmp_path / "in", "--model", "ssd", "--out", tmp_path) == 1
    page = (tmp_path / "data.html").read_text(encoding="utf-8")
    for text in (capsys.readouterr().out, page):
        assert "b.xml:2" in text and "c.jpg: cut short" in text and "tiles.train=true" in text and "2×20" in text
    assert name not in page and "&lt;script&gt;" in page
    assert page.count("data:image/jpeg") == 3  # two samples, and the box that lies outside its photo


def test_anchor_coverage_and_small_boxes_by_worked_example(tmp_path):
    boxes = [[0, 0, 20, 20], [0, 0, 20, 38], [0, 0, 20, 42], [0, 0, 10, 20]]
    save(tmp_path / "a.jpg", picture(size=(128, 64)))
    photos = load_dataset(make(tmp_path, [Sample("a.jpg", [("nest", box) for box in boxes], (128, 64))])).splits["all"]
    stats = compute_box_stats(photos, preset("cstd").with_settings({"model.size": 64, "model.anchors": [(10, 10)] * 9}))
    assert stats.input_sizes.tolist() == [[10, 10], [10, 19], [10, 21], [5, 10]]
    assert stats.covered.tolist() == [True, True, False, True]
    assert stats.too_small.tolist() == [False, False, False, True]


def run_python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parents[2])


def test_the_data_commands_never_import_tensorflow(tmp_path):
    program = """import sys
from tfdefect.cli.main import main
assert main(["data", "check", sys.argv[1], "--out", sys.argv[2]]) == 0
assert main(["data", "convert", sys.argv[1], "--to", "yolo", "--out", sys.argv[2] + "/yolo"]) == 0
assert not {"tensorflow", "keras"} & set(sys.modules)"""
    result = run_python(program, make(tmp_path / "in", [Sample("a.jpg", BOX)], "tfrecord"), tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory use from /proc")
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    make(tmp_path, [Sample(f"{name}.jpg", BOX) for name in ("pixels", "bytes", "entities")], "voc")
    content = bytearray((tmp_path / "pixels.jpg").read_bytes())
    frame = content.index(b"\xff\xc0")
    content[frame + 5 : frame + 9] = (60_000).to_bytes(2) * 2
    (tmp_path / "pixels.jpg").write_bytes(content)
    with (tmp_path / "bytes.jpg").open("ab") as file:
        file.truncate(4 << 30)
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    write(
        tmp_path / "entities.xml", f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{entities}]><annotation>&e10;</annotation>'
    )
    program = """import resource, sys, time
from tfdefect.datasets.loading import index_dataset
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (100 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
start = time.process_time()
print(index_dataset(sys.argv[1])[1].summary(errors=True))
assert time.process_time() - start < 2"""
    result = run_python(program, tmp_path)
    assert result.returncode == 0, result.stderr
    for message in ("pixels.jpg: larger than the limit", "bytes.jpg: 4,096 MiB is above", "entities.xml"):
        assert message in result.stdout
