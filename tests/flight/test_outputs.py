import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageColor
from PIL.ExifTags import GPS, IFD, Base

from tests.support.flights import BROKEN, INSULATOR, rows, save
from tests.support.painted import paint, predictor
from tfdefect.api.evaluate import evaluate
from tfdefect.datasets import load_dataset
from tfdefect.media.position import Position, read_position
from tfdefect.reports.drawing import class_colour

CLASS_NAMES = ("изолятор", '=<b>&"x')
NAMES = ("a/@mast 1+2.png", "b/@mast 1+2.png", "clean.png")


@pytest.fixture
def flight(tmp_path):
    """A job with awkward names, a clean photo and an unreadable one; its output is in `tmp_path / "out"`."""
    folder = tmp_path / "flight"
    save(folder / NAMES[0], INSULATOR, BROKEN), save(folder / NAMES[1], INSULATOR), save(folder / NAMES[2])
    (folder / "-cut.png").touch()
    predictor(classes=CLASS_NAMES, defect_classes=CLASS_NAMES[1:]).predict(folder, tmp_path / "out", annotate=True)
    return folder


def assert_labels_are_the_detections(folder):
    dataset = load_dataset(folder)
    photos = {photo.name: photo.annotations for photo in dataset.splits["all"]}
    assert tuple(photos) == NAMES
    assert [[dataset.classes[label] for label in one.labels] for one in photos.values()] == [
        list(CLASS_NAMES),
        [CLASS_NAMES[0]],
        [],
    ]
    assert photos[NAMES[0]].boxes == pytest.approx(np.array([INSULATOR[1:5], BROKEN[1:5]]), abs=1e-3)


def test_cvat_prelabels_come_back_once_exported_and_score_the_coco_results(flight, tmp_path):
    exported = (
        (tmp_path / "out/cvat.xml").read_text(encoding="utf-8").replace("</task>", "</task><dumped>2027</dumped>")
    )
    (flight / "annotations.xml").write_text(exported, encoding="utf-8")
    assert_labels_are_the_detections(flight)
    assert evaluate(data=flight, predictions=tmp_path / "out/detections.json").metrics["coco"]["AP"] == pytest.approx(1)


def test_label_studio_prelabels_come_back_once_accepted(flight, tmp_path):
    tasks = json.loads((tmp_path / "out/label-studio.json").read_text())
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=flight/a/%40mast%201%2B2.png"
    interface = ElementTree.parse(tmp_path / "out/label-studio-config.xml").find("RectangleLabels")
    region = tasks[0]["predictions"][0]["result"][0]
    assert (region["from_name"], region["to_name"]) == (interface.get("name"), interface.get("toName"))
    assert tuple(label.get("value") for label in interface) == CLASS_NAMES
    accepted = [{"annotations": task["predictions"], "data": task["data"]} for task in tasks]
    (flight / "export.json").write_text(json.dumps(accepted))
    assert_labels_are_the_detections(flight)


def test_names_stay_text_in_spreadsheets(flight, tmp_path):
    assert rows(tmp_path / "out/photos.csv")[0]["photo"] == "'-cut.png"
    assert [row["class"] for row in rows(tmp_path / "out/detections.csv")][:2] == [CLASS_NAMES[0], "'" + CLASS_NAMES[1]]


def test_annotated_copies_show_the_boxes_of_examined_photos_only(flight, tmp_path):
    folder = tmp_path / "out/annotated"
    assert sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*")) == [
        f"{name}.jpg" for name in NAMES
    ]
    pixel = Image.open(folder / f"{NAMES[1]}.jpg").getpixel((88, 20))
    assert pixel == pytest.approx(ImageColor.getrgb(class_colour(0)), abs=60)


def test_boxes_are_in_upright_pixels(tmp_path):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.fromarray(np.rot90(paint((96, 64), BROKEN))).save(tmp_path / "turned.png", exif=exif)
    inspection = predictor().predict(tmp_path)
    assert (inspection[0].width, inspection[0].findings[0].box) == (96, BROKEN[1:5])
    assert inspection.picture(0).getpixel((48, 44)) == ImageColor.getrgb(class_colour(1))


def tagged(path, gps=(), shot=(), xmp=b""):
    exif = Image.Exif()
    exif[IFD.GPSInfo], exif[IFD.Exif] = dict(gps), dict(shot)
    Image.new("RGB", (96, 64)).save(path, exif=exif, xmp=xmp)
    return path


def fix(north="N", east="E", latitude=(33, 51, 36), longitude=(70, 30, 0)):
    return {
        GPS.GPSLatitudeRef: north,
        GPS.GPSLatitude: latitude,
        GPS.GPSLongitudeRef: east,
        GPS.GPSLongitude: longitude,
    }


@pytest.mark.parametrize(
    ("gps", "coordinates"),
    [
        (fix(), [70.5, 33.86]),
        (fix("S", "E"), [70.5, -33.86]),
        (fix("S", "W"), [-70.5, -33.86]),
        (fix(latitude=(0, 0, 0)), [70.5, 0]),
        (fix(latitude=(0, 0, 0), longitude=(0, 0, 0)), None),
        (fix(latitude=(133, 0, 0)), None),
        (fix(north=""), None),
        ({}, None),
    ],
)
def test_geojson_has_longitude_first_and_null_without_a_fix(tmp_path, gps, coordinates):
    predictor().predict(tagged(tmp_path / "a.jpg", gps), tmp_path / "out")
    (feature,) = json.loads((tmp_path / "out/photos.geojson").read_text())["features"]
    assert feature["geometry"] == (coordinates and {"type": "Point", "coordinates": coordinates})
    assert feature["properties"]["status"] == "not recognised"
    assert rows(tmp_path / "out/photos.csv")[0]["longitude"] == (str(coordinates[0]) if coordinates else "")


def test_altitude_below_sea_level_and_time_zone(tmp_path):
    gps = fix() | {GPS.GPSAltitude: 12.5, GPS.GPSAltitudeRef: b"\x01"}
    shot = {Base.DateTimeOriginal: "2024:02:29 07:08:09", Base.OffsetTimeOriginal: "-03:00"}
    position = read_position(tagged(tmp_path / "a.jpg", gps, shot))
    assert (position.altitude, position.time) == (-12.5, "2024-02-29T07:08:09-03:00")


def test_djis_xmp_stands_in_for_exif(tmp_path):
    xmp = b"""<rdf:Description drone-dji:GpsLatitude="-1.5" drone-dji:GpsLongtitude="+2.25"
        drone-dji:GimbalYawDegree="-"><drone-dji:AbsoluteAltitude>+80.5</drone-dji:AbsoluteAltitude></rdf:Description>"""
    path = tagged(tmp_path / "a.jpg", shot={Base.DateTimeOriginal: "0000:00:00 00:00:00"}, xmp=xmp)
    assert read_position(path) == Position(latitude=-1.5, longitude=2.25, altitude=80.5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_tags_never_stop_a_job(tmp_path):
    path = tagged(tmp_path / "a.jpg", fix() | {GPS.GPSAltitude: 1.5}, {Base.DateTimeOriginal: "2024:02:29 07:08:09"})
    sound, random = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(300):
        damaged = sound.copy()
        damaged[random.integers(30, 260, 3)] = random.choice([0, 1, 2, 5, 7, 255], 3)
        path.write_bytes(damaged.tobytes())
        assert abs(read_position(path).latitude or 0) <= 90


def test_a_real_dji_photo(shared_data):
    assert read_position(shared_data / "drone/DJI_0029.JPG").model_dump() == {
        "latitude": pytest.approx(46 + 50 / 60 + 32.7621 / 3600, abs=1e-7),
        "longitude": pytest.approx(-(91 + 59 / 60 + 39.6002 / 3600), abs=1e-7),
        "altitude": 198.609,
        "height_above_takeoff": 40.1,
        "camera_yaw": -131.4,
        "camera_pitch": -89.9,
        "time": "2016-06-23T16:33:18",
    }
