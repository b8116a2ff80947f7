"""One row for each physical defect."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import tfdefect
from tests.support.demo_flights import DEFECTS, assert_each_listed_once, objects_by_row, oracle
from tests.support.flights import BROKEN, rows, save
from tests.support.painted import predictor
from tfdefect.flight.defects.registration import View, locate_by_features, locate_by_flow
from tfdefect.flight.defects.stops import find_stops
from tfdefect.flight.results import PhotoResult
from tfdefect.media.position import Position

KML = {"k": "http://www.opengis.net/kml/2.2"}


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    return tfdefect.write_demo_flight(tmp_path_factory.mktemp("flight"), towers=3, photos=3, frames=24)


@pytest.fixture(scope="module")
def inspection(flight, tmp_path_factory):
    """In every fourth frame, the model misses all defects."""
    model = oracle(flight, lambda name, frame: frame is not None and frame % 4 == 2)
    return model.predict(flight, tmp_path_factory.mktemp("out"))


def test_each_defect_of_photos_and_video_is_listed_once(flight, inspection):
    assert_each_listed_once(flight, inspection)
    assert {None} not in objects_by_row(flight, inspection)
    assert sum(len(defect.sightings) for defect in inspection.defects) == sum(len(one.findings) for one in inspection)
    assert max(len(defect.sightings) for defect in inspection.defects) == 3 + 18


def test_the_three_tables_agree(flight, inspection):
    table = rows(inspection.folder / "defects.csv")
    features = json.loads((inspection.folder / "defects.geojson").read_text())["features"]
    placemarks = ElementTree.parse(inspection.folder / "defects.kml").findall(".//k:Placemark", KML)
    assert list(inspection.defects_dataframe().defect_id) == [row["defect_id"] for row in table]
    for row, feature, placemark in zip(table, features, placemarks, strict=True):
        place = [float(row["longitude"]), float(row["latitude"])]
        assert place == pytest.approx([8, 47], abs=0.02)
        assert feature["geometry"]["coordinates"][:2] == place
        assert list(map(float, placemark.findtext(".//k:coordinates", None, KML).split(","))) == pytest.approx(place)
        assert placemark.findtext("k:name", None, KML) == f"{row['class']} {row['defect_id']}"
        assert int(row["stop"]) == flight.objects[row["photo"], int(row["frame"]) if row["frame"] else None][0]
    assert any("DJI_0010.MP4 (frames " in row["other_sightings"] for row in table)
    boxes = rows(inspection.folder / "detections.csv")
    assert {row["defect_id"] for row in boxes if row["class"] in DEFECTS} == {row["defect_id"] for row in table}


def test_frames_have_the_positions_of_their_subtitles(inspection):
    frames = [result for result in inspection if result.frame is not None]
    assert {result.stop for result in frames if result.findings} == {1}
    assert len({result.position.latitude for result in frames}) > 10
    assert frames[0].position.time == "2027-01-04T10:00:24"


def test_subtitles_that_are_copied_later_count(flight, tmp_path):
    video = shutil.copy(flight.path / "DJI_0010.MP4", tmp_path)
    assert oracle(flight).predict(video, tmp_path / "out")[0].position.latitude is None
    shutil.copy(flight.path / "DJI_0010.SRT", tmp_path)
    assert oracle(flight).predict(video, tmp_path / "out")[0].position.latitude == pytest.approx(47, abs=0.01)


def test_shards_give_the_same_list(flight, tmp_path):
    model = oracle(flight)
    model.predict(flight, tmp_path / "whole")
    for index in (1, 2):
        model.predict(flight, tmp_path / f"part{index}", shard=(index, 2))
    tfdefect.merge_shards([tmp_path / "part2", tmp_path / "part1"], tmp_path / "merged")
    assert rows(tmp_path / "merged/defects.csv") == rows(tmp_path / "whole/defects.csv")


def test_ids_hold_in_another_folder_and_as_photos_are_added(flight, inspection, tmp_path):
    moved = shutil.copytree(flight, tmp_path / "moved")
    ids = {defect.id for defect in inspection.defects}
    assert {defect.id for defect in oracle(flight).predict(moved, tmp_path / "again").defects} == ids

    (moved / "DJI_0004.JPG").unlink()
    before = {defect.id for defect in oracle(flight).predict(moved, tmp_path / "out").defects}
    shutil.copy(flight.path / "DJI_0004.JPG", moved)
    assert {defect.id for defect in oracle(flight).predict(moved, tmp_path / "out").defects} == before


def test_without_positions_only_the_pictures_keep_towers_apart(flight, tmp_path):
    for path in flight.path.glob("*.JPG"):
        Image.open(path).save(tmp_path / path.name, "PNG", exif=b"")
    inspection = oracle(flight).predict(tmp_path, tmp_path / "out")
    assert {result.stop for result in inspection} == {None}
    assert_each_listed_once(flight, inspection)


def test_the_same_picture_at_another_tower_is_another_defect(flight, tmp_path):
    pixels = Image.open(flight.path / "DJI_0001.JPG")
    for name in ("DJI_0001.JPG", "DJI_0004.JPG"):
        pixels.save(tmp_path / name, "PNG", exif=Image.open(flight.path / name).getexif())
    inspection = oracle(flight).predict(tmp_path, tmp_path / "out")
    assert {len(defect.sightings) for defect in inspection.defects} == {1}


def test_boxes_in_the_same_place_of_unrelated_pictures_stay_apart_and_names_stay_text(tmp_path):
    save(tmp_path / "in/=1+1.png", BROKEN), save(tmp_path / "in/<b>&.png", BROKEN)
    predictor().predict(tmp_path / "in", tmp_path / "out")
    assert {row["photo"] for row in rows(tmp_path / "out/defects.csv")} == {"'=1+1.png", "<b>&.png"}
    kml = ElementTree.parse(tmp_path / "out/defects.kml")
    assert {node.text for node in kml.findall(".//k:Data[@name='photo']/k:value", KML)} == {"=1+1.png", "<b>&.png"}
    assert kml.findall(".//k:Point", KML) == []


def texture(seed):
    cells = np.random.default_rng(seed).integers(0, 256, (40, 50), np.uint8)
    return np.asarray(Image.fromarray(cells).resize((400, 320), Image.Resampling.BICUBIC))


@pytest.mark.parametrize("locate", [locate_by_features, locate_by_flow])
@pytest.mark.parametrize("seed", range(4))
def test_a_box_moves_with_its_pixels_and_is_not_found_in_another_scene(locate, seed):
    (right, down), box = np.random.default_rng(seed).integers(0, 12, 2), np.array([[120.0, 90, 170, 130]])
    first = View(texture(seed)[:260, :340].copy())
    (moved,) = locate(first, View(texture(seed)[down:, right:][:260, :340].copy()), box)
    np.testing.assert_allclose(moved, box[0] - [right, down] * 2, atol=1)

    other = texture(seed + 100)[:260, :340].copy()
    other[50:170, 80:210] = first.grey[50:170, 80:210]  # the same kind of insulator
    assert locate(first, View(other), box) == [None]


def stops(*places):
    """Each place is (metres east at the equator, minute), and either may be None."""
    positions = (
        Position(
            latitude=None if east is None else 0,
            longitude=None if east is None else (east / 111_195 + 360) % 360 - 180,
            time=None if minute is None else f"2027-01-04T10:{minute:02}:00",
        )
        for east, minute in places
    )
    return find_stops([PhotoResult(photo="", status="no findings", position=position) for position in positions])


def test_stops_are_numbered_as_flown_across_the_date_line_and_a_return_joins_its_stop():
    assert stops((300, 5), (-10, 0), (15, 1), (310, 6), (5, 9), (900, 7)) == [2, 1, 1, 2, 1, 3]


def test_without_gps_a_pause_starts_a_stop():
    assert stops((None, 0), (None, 1), (None, 10), (None, None)) == [1, 1, 2, None]
