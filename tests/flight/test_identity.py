"""Files that share a name, and results that must stay with their own files."""

import os
import shutil

import pytest
from lxml import etree
from PIL import Image

from tests.support.flights import BROKEN, INSULATOR, counting_predictor, numbered_flight, rows, save, statuses
from tests.support.label_files import Sample, make, read
from tests.support.painted import paint, predictor
from tfdefect.errors import UserError
from tfdefect.flight.merging import merge_shards


def fly(folder, *photos):
    """Uncompressed and dated alike, so that only their content tells two flights apart."""
    folder.mkdir(exist_ok=True)
    for number, objects in enumerate(photos, 1):
        Image.fromarray(paint((96, 64), *objects)).save(path := folder / f"DJI_{number:04}.BMP")
        os.utime(path, (0, 0))
    return folder


MONDAY = [INSULATOR, BROKEN], [INSULATOR], [INSULATOR], [INSULATOR]
TUESDAY = [[(0, 8, 8, 80, 30 + number, 0.9)] for number in range(4)]


def test_shards_of_two_flights_do_not_merge_but_those_of_two_copies_do(tmp_path):
    predictor().predict(fly(tmp_path / "monday", *MONDAY), tmp_path / "1", shard=(1, 2))
    predictor().predict(fly(tmp_path / "tuesday", *TUESDAY), tmp_path / "other", shard=(2, 2))
    with pytest.raises(UserError, match="not of one job"):
        merge_shards([tmp_path / "1", tmp_path / "other"], tmp_path / "merged")
    copy = shutil.copytree(tmp_path / "monday", tmp_path / "copy", copy_function=shutil.copyfile)
    predictor().predict(copy, tmp_path / "2", shard=(2, 2))
    assert len(merge_shards([tmp_path / "1", tmp_path / "2"], tmp_path / "merged")) == 4


@pytest.mark.parametrize("copied", [TUESDAY, TUESDAY[:1], [MONDAY[0], *TUESDAY[1:]]])
def test_another_flight_at_the_same_path_erases_nothing(tmp_path, copied):
    card, out = fly(tmp_path / "card", *MONDAY), tmp_path / "out"
    predictor().predict(card, out)
    before = (out / "photos.csv").read_bytes()
    with pytest.raises(UserError, match="results of another flight"):
        predictor().predict(fly(card, *copied), out)
    assert (out / "photos.csv").read_bytes() == before
    model, seen = counting_predictor()
    fly(card, *MONDAY).joinpath("DJI_0001.BMP").touch()
    assert model.predict(card, out).statuses["findings"] == 1 and not seen


def test_a_merge_does_not_erase_another_flights(tmp_path):
    def merge(day, photos):
        for index in (1, 2):
            predictor().predict(fly(tmp_path / "card", *photos), tmp_path / f"{day}{index}", shard=(index, 2))
        return merge_shards([tmp_path / f"{day}{index}" for index in (1, 2)], tmp_path / "merged")

    merge("monday", MONDAY)
    with pytest.raises(UserError, match="results of another flight"):
        merge("tuesday", TUESDAY)
    assert statuses(tmp_path / "merged")["DJI_0001.BMP"] == "findings"


def test_shards_merge_after_a_damaged_file_was_copied_again(tmp_path):
    card, shards = fly(tmp_path / "card", *MONDAY), [tmp_path / "1", tmp_path / "2"]
    os.truncate(card / "DJI_0001.BMP", 100)
    for index, out in enumerate(shards, 1):
        predictor().predict(card, out, shard=(index, 2))
    predictor().predict(fly(card, *MONDAY), shards[0], shard=(1, 2))
    with pytest.raises(UserError, match="rerun each shard"):
        merge_shards(shards, tmp_path / "merged")
    predictor().predict(card, shards[1], shard=(2, 2))
    assert merge_shards(shards, tmp_path / "merged").unexamined == 0


def test_later_pages_are_not_examined_and_say_so_once_however_the_job_ran(tmp_path):
    first, second = (Image.fromarray(paint((96, 64), *objects)) for objects in ([INSULATOR], [BROKEN]))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second, second])
    for _ in range(2):
        inspection = predictor().predict(tmp_path / "a.tif", tmp_path / "out", annotate=True)
        assert [result.status for result in inspection] == ["no findings", "not examined"]
    assert inspection.unexamined == 1 and "first of its 3 pages" in inspection[1].note


@pytest.mark.parametrize("stem", ["x" * 240, "x" * 250, "塔" * 83])
def test_the_longest_names_get_annotated_copies(tmp_path, stem):
    for last in "12":
        save(tmp_path / f"flight/{stem}{last}.png", BROKEN)
    assert predictor().predict(tmp_path / "flight", tmp_path / "out", annotate=True).unexamined == 0
    assert [Image.open(path).size for path in (tmp_path / "out/annotated").iterdir()] == [(96, 64)] * 2


def test_no_id_in_the_cvat_file_can_be_a_frame_number(tmp_path):
    predictor().predict(numbered_flight(tmp_path / "flight", 3), tmp_path / "out")
    assert etree.parse(tmp_path / "out/cvat.xml").xpath("//image/@id") == ["-1", "-2", "-3"]


@pytest.mark.parametrize("out", [".", "results"])
def test_our_own_results_are_never_read_as_labels(tmp_path, out):
    predictor().predict(numbered_flight(tmp_path, 3), tmp_path / out, annotate=True)
    assert rows(tmp_path / out / "detections.csv")
    released = tmp_path / "from 0.2.0.xml"
    released.write_text((tmp_path / out / "cvat.xml").read_text().replace('id="-', 'id="'))
    for path in (tmp_path, released, *(tmp_path / out / name for name in ("cvat.xml", "detections.csv"))):
        with pytest.raises(UserError, match="hold tfdefect's own predictions"):
            read(path)
    labelled = {f"0{number}.png": [("nest", [1, 2, 30, 40])] for number in range(3)}
    make(tmp_path, [Sample(name, objects, (96, 64)) for name, objects in labelled.items()])
    assert read(tmp_path) == ({"all": labelled}, "", "")


def test_photos_that_differ_in_a_few_pixels_are_told_apart(tmp_path):
    def examine(*objects):
        Image.fromarray(paint((960, 640), *objects)).save(tmp_path / "a.bmp")
        os.utime(tmp_path / "a.bmp", (0, 0))
        return predictor().predict(tmp_path / "a.bmp", tmp_path / "out", tiles="off")

    assert examine((1, 400, 150, 460, 210, 0.8))[0].findings
    with pytest.raises(UserError, match="another flight"):
        examine()


def test_a_file_may_be_split_as_its_note_advises_and_a_cut_one_stops_no_job(tmp_path):
    page = Image.fromarray(paint((96, 64), INSULATOR))
    page.save(path := tmp_path / "a.tif", save_all=True, append_images=[page, page], compression="tiff_lzw")
    os.truncate(path, path.stat().st_size * 2 // 3)
    save(tmp_path / "b.png", INSULATOR)
    assert predictor().predict(tmp_path, tmp_path / "out").unexamined == 1
    path.unlink(), page.save(tmp_path / "a-1.tif")
    assert predictor().predict(tmp_path, tmp_path / "out").unexamined == 0
