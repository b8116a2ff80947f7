"""Copying examined photos and frames, at full size, out of their flight."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path, PurePosixPath

from PIL import Image

from tfdefect.errors import UserError
from tfdefect.files import MAX_NAME_BYTES, fit_name
from tfdefect.flight.identity import stamp_of
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.flight.sources import MediaSource, fetch
from tfdefect.flight.visualization import examined_frames
from tfdefect.media.photos import PHOTO_SUFFIXES, copy_upright
from tfdefect.storage import filesystem
from tfdefect.urls import absolute_location


def copy_namer(flight: Iterable[PhotoResult]) -> Callable[[PhotoResult], str]:
    """Portable file names that no other flight has. Those of one tower end alike, which keeps them in one split."""
    stop_ids: dict[int | None, str] = {}
    for result in flight:
        if result.stop not in stop_ids and result.position.latitude is not None:
            stop_ids[result.stop] = result.key
    stop_ids.pop(None, None)

    def copy_name(result: PhotoResult) -> str:
        name = PurePosixPath(re.sub(r'[\x00-\x1f<>:"|?*\\]', "_", result.photo))
        stem = fit_name(name.stem.lstrip("."), MAX_NAME_BYTES - 60)
        stem += f"-frame{result.frame}" * (result.frame is not None) + f"-{result.key}"
        defect_ids = (found.defect_id for found in result.all_boxes if found.defect_id)
        if place := stop_ids.get(result.stop) or min(defect_ids, default=None):
            stem += f".at-{place}"  # as `origin_in_name` reads it
        return stem + (name.suffix if name.suffix.lower() in PHOTO_SUFFIXES else ".jpg")

    return copy_name


def copy_originals(
    job: Job,
    results: Sequence[PhotoResult],
    copy_name: Callable[[PhotoResult], str],
    folder: Path,
    root: str | Path | None,
) -> None:
    """Write each under its `copy_name`. `root` is the flight's folder, if that has moved."""
    folder.mkdir(exist_ok=True)
    for name, group in groupby(sorted(results, key=lambda one: (one.photo, one.frame or 0)), lambda one: one.photo):
        wanted = list(group)
        if wanted[0].path is None:
            raise UserError(f"{name} was given as pixels, so there is no file to copy.")
        location = f"{absolute_location(root)}/{name}" if root else wanted[0].path
        if not (stat := filesystem.stat(location)):
            raise UserError(f"{location}: not found. If the flight has moved, name its folder with --photos.")
        source = fetch(MediaSource(name, location, stat))
        if wanted[0].digest not in ("", stamp_of(source).content):
            raise UserError(f"{location} is not the file that was examined. Name the flight's folder with --photos.")
        if source.path and wanted[0].frame is None:
            copy_upright(source.path, folder / copy_name(wanted[0]))
        else:
            for result, frame in examined_frames(wanted, source, job.every):
                Image.fromarray(frame.pixels).save(folder / copy_name(result), quality=97, subsampling=0)
