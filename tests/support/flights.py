"""Folders of painted photos, and reading back what a job wrote."""

import csv

from PIL import Image

from tests.support.painted import dense, paint, predictor
from tests.support.videos import film

INSULATOR, BROKEN = (0, 8, 8, 88, 30, 0.9), (1, 40, 40, 48, 48, 0.8)


def save(path, *objects, size=(96, 64), **options):
    """PNG data, whatever the suffix, as the painted values must survive."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(paint(size, *objects)).save(path, "PNG", **options)
    return path


def numbered_flight(folder, count):
    """Photo `n` has a defect at x = n, unless n is a multiple of 3."""
    for number in range(count):
        objects = [(1, number, 40, number + 8, 48, 0.8)] if number % 3 else []
        save(folder / f"{number:02}.png", *objects)
    return folder


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def statuses(out):
    return {row["photo"]: row["status"] for row in rows(out / "photos.csv")}


def counting_predictor(stop_after=None, error=KeyboardInterrupt):
    """A predictor and the list of the pictures that it has seen. It raises on the one after `stop_after`."""
    seen = []

    def run(images):
        if len(seen) == stop_after:
            raise error
        seen.extend(images)
        return dense(images)

    return predictor(run, batch_size=1), seen


def season(folder, photos=6):
    """Three flights, of which one has a video with positions, a damaged photo and a raw file."""
    for name in ("line 1", "line 2/DCIM/100MEDIA", "line 3/north"):
        for path in numbered_flight(folder / name, photos).iterdir():
            path.write_bytes(path.read_bytes() + name.encode())
    film(folder / "line 2/DCIM/101MEDIA/pass.avi")
    cue = "1\n00:00:00,000 --> 00:00:03,000\n[latitude: 48.1] [longitude: 11.5]\n"
    (folder / "line 2/DCIM/101MEDIA/pass.SRT").write_text(cue)
    (folder / "line 2/DCIM/101MEDIA/=cut.jpg").write_bytes(b"\xff\xd8")
    (folder / "line 2/DCIM/101MEDIA/raw.dng").write_bytes(b"raw")
    return folder


def assert_same_tables(found, expected):
    """But for where the photos and their crops are kept."""
    for table in ("photos.csv", "detections.csv", "defects.csv"):
        ours, theirs = (
            [row | {"path": None, "crop": row.get("crop", "").split("crops/")[-1]} for row in rows(out / table)]
            for out in (found, expected)
        )
        if table == "defects.csv":  # a season lists them flight by flight
            ours, theirs = (sorted(side, key=lambda row: row["defect_id"]) for side in (ours, theirs))
        assert ours == theirs
        assert ours
    assert all((found / row["crop"]).is_file() for row in rows(found / "detections.csv") if row["crop"])
