"""Crops of findings, and annotated copies of photos and videos."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from tfdefect.files import replacing
from tfdefect.flight import layout
from tfdefect.flight.inputs import MediaSource
from tfdefect.flight.journal import Journal
from tfdefect.flight.results import PhotoResult
from tfdefect.inference.pyramid import Picture, best_pixels
from tfdefect.media.photos import read_photo
from tfdefect.media.video import frame_rate, is_video, read_frames, write_frames
from tfdefect.reports.drawing import class_colour, crop_around, draw_boxes

MAX_CROPS = 30  # per photo


def save_crops(result: PhotoResult, picture: Picture, folder: Path) -> PhotoResult:
    """Save a crop of each of the highest-scoring findings, then candidates, and return the result with their paths."""
    detections, (pixels, scale) = [*result.detections, *result.candidates], best_pixels(picture)
    key = hashlib.sha256(f"{result.photo}\0{result.frame}".encode()).hexdigest()[:20]
    for index in [index for index, detection in enumerate(detections) if detection.defect][:MAX_CROPS]:
        detection, name = detections[index], f"{layout.CROPS}/{key[:2]}/{key[2:]}-{index}.jpg"
        box = np.array(detection.box) * scale
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        crop = crop_around(pixels, box, [(box, class_colour(detection.label))])
        Image.fromarray(crop).save(folder / name, quality=85)
        detections[index] = detection.model_copy(update={"crop": name})
    count = len(result.detections)
    return result.model_copy(update={"detections": tuple(detections[:count]), "candidates": tuple(detections[count:])})


def draw_result(result: PhotoResult, pixels: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    drawn = result.boxes_to_show
    boxes, labels, scores = (np.array([getattr(each, field) for each in drawn]) for field in ("box", "label", "score"))
    return draw_boxes(pixels, boxes, labels, class_names, scores)


def annotated_name(photo: str) -> str:
    """Where a file's annotated copy is, in the output folder. The old suffix stays, so that no two names collide."""
    return f"{layout.ANNOTATED}/{photo}{'.mp4' if is_video(Path(photo)) else '.jpg'}"


def annotate(journal: Journal, sources: Sequence[MediaSource]) -> None:
    """Draw the recorded boxes on each file that has no annotated copy yet. Only what was examined is shown."""
    job = journal.job
    for source in tqdm(sources, "Annotating", unit="file", disable=None):
        first, target = next(journal.results_of(source.name), None), journal.folder / annotated_name(source.name)
        if first is None or first.width is None or (journal.is_annotated(source.name) and target.exists()):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial:
            if source.path and first.frame is not None:
                results = (result for result in journal.results_of(source.name) if result.frame is not None)
                pairs = zip(results, read_frames(source.path, job.every), strict=False)  # stops before any damage
                frames = (draw_result(result, frame.pixels, job.model.classes) for result, frame in pairs)
                write_frames(partial, frames, frame_rate(source.path) / job.every)
            else:
                pixels = read_photo(source.path) if source.path else np.asarray(source.content)
                Image.fromarray(draw_result(first, pixels, job.model.classes)).save(partial, quality=90)
        journal.mark_annotated(source.name)
