"""Time and memory of indexing a data set and of searching it for copies, from 10,000 to 100,000 photos.

    python benchmarks/data_scaling.py [--photos 10000 100000]

Photos are distinct 96×64 JPEGs with five boxes each, labelled in COCO, VOC and YOLO. One in a hundred is a mirrored,
rescaled and re-encoded copy of another. Indexing reads only headers, so the photos' size does not matter to it.
Each measurement runs in a process of its own, with the files in the system's cache.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from tfdefect.datasets import load_dataset
from tfdefect.datasets.formats import WRITERS
from tfdefect.datasets.leaks.copies import related_pairs
from tfdefect.datasets.leaks.fingerprints import fingerprint
from tfdefect.datasets.splits import stratified_folds
from tfdefect.records import Annotations, Dataset, Photo
from tfdefect.threads import map_with_progress

SIZE = (96, 64)
COPY_EVERY = 100


def write_sets(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    photos = []
    for number in range(count):
        corners = rng.uniform(0, 40, (5, 2))
        boxes = np.hstack([corners, corners + rng.uniform(4, 20, (5, 2))]).round(1).astype(np.float32)
        objects = Annotations(boxes, rng.integers(3, size=5, dtype=np.int32), np.zeros(5, bool))
        photos.append(Photo(Path(), *SIZE, objects, number, name=f"{number:07}.jpg"))
    dataset = Dataset(("insulator", "nest", "damper"), (1, 2, 3), {"all": tuple(photos)})
    first, *others = (write(folder / name, dataset)["all"] for name, write in WRITERS.items())
    pixels = np.zeros(0)
    for number, photo in enumerate(photos):
        if number % COPY_EVERY == 1:
            pixels = cv2.resize(cv2.resize(pixels[:, ::-1], (150, 100)), SIZE, interpolation=cv2.INTER_AREA)
        else:  # detail that fades with frequency, as in photographs
            layers = (cv2.resize(rng.random((side, side, 3), np.float32), SIZE) / side for side in (2, 4, 8, 16))
            pixels = (sum(layers) * 255).astype(np.uint8)
        (first / photo.name).write_bytes(simplejpeg.encode_jpeg(pixels, quality=80))
        for other in others:
            (other / photo.name).hardlink_to(first / photo.name)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def index(folder: Path) -> str:
    memory, start, busy = peak_megabytes(), time.perf_counter(), time.process_time()
    count = len(load_dataset(folder).splits["all"])
    seconds = f"{time.perf_counter() - start:.1f} s ({time.process_time() - busy:.1f} s of CPU)"
    return f"{count:,} photos indexed as {folder.name}: {seconds}, {peak_megabytes() - memory:.0f} MB"


def search(folder: Path) -> str:
    photos = load_dataset(folder).splits["all"]
    stratified_folds(photos[:9], 2, 0, None)  # loads SciPy
    times = [time.perf_counter()]
    map_with_progress(fingerprint, [photo.path for photo in photos], "Decoding")
    times.append(time.perf_counter())
    pairs = {frozenset(pair) for pair in related_pairs(photos)}
    times.append(time.perf_counter())
    stratified_folds(photos, 5, 0, None)
    times.append(time.perf_counter())
    planted = {frozenset((number - 1, number)) for number in range(1, len(photos), COPY_EVERY)}
    decoding, searching, splitting = np.diff(times)
    return (
        f"{len(photos):,} photos decoded in {decoding:.1f} s, searched in {searching:.1f} s, searched and split in "
        f"{splitting:.1f} s; {len(planted & pairs):,} of {len(planted):,} copies found, "
        f"{sum(len(pair) == 2 for pair in pairs - planted):,} other pairs"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=int, nargs="+", default=[10_000, 100_000])
    counts = parser.parse_args().photos
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                fresh.submit(write_sets, Path(scratch), count).result()
                for measure, name in [*((index, name) for name in WRITERS), (search, "coco")]:
                    print(fresh.submit(measure, Path(scratch, name)).result(), flush=True)


if __name__ == "__main__":
    main()
