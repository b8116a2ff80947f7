"""Folders of painted photos, and reading back what a job wrote."""

import csv

from PIL import Image

from tests.support.painted import dense, paint, predictor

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
