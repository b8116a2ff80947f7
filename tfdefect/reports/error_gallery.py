"""Pictures of an evaluation's misses and false alarms."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tfdefect.errors import UserError
from tfdefect.evaluation import Evaluation
from tfdefect.evaluation.error_analysis import (
    BACKGROUND,
    DUPLICATE,
    LOOSE,
    WRONG_CLASS,
    ErrorCase,
    false_alarm_kind,
    overlaps_loosely,
)
from tfdefect.media.photos import read_photo
from tfdefect.reports.drawing import crop_around, draw_outlines
from tfdefect.reports.page import image_uri

MAX_PICTURES = 18  # in a gallery
CROP_SIZE, WHOLE_SIZE = 400, 800
COLOURS = {"labelled": "#19e66e", "detected": "#ff2fd0"}
KIND_WORDS = {
    LOOSE: "a loose box on a labelled object",
    DUPLICATE: "a second box on an object that was found",
    WRONG_CLASS: "on an object of another class",
    BACKGROUND: "on nothing labelled",
}


class Picture(NamedTuple):
    name: str  # of the class
    about: str
    photo: str
    uris: list[str]  # the crop and the whole photo; none if it cannot be read


def gallery(
    evaluation: Evaluation, errors: Sequence[ErrorCase], are_misses: bool, finder: Evaluation | None = None
) -> list[Picture]:
    """The worst few, with the boxes of their class. Misses show the detections of `finder`, if there is one."""
    pictures = []
    for error in _worst(errors):
        photo, name, source = (
            evaluation.photos[error.photo_index],
            evaluation.classes[error.label],
            finder or evaluation,
        )
        found, label = source.detections[error.photo_index], source.classes.index(name)
        detected = found.boxes[(found.labels == label) & (found.scores >= source.criteria.thresholds[label])]
        if not are_misses:
            about = f"score {error.score:.2f}, {KIND_WORDS[false_alarm_kind(photo, error)]}"
            gt = photo.annotations
            outlines = [(box, COLOURS["labelled"]) for box in gt.boxes[(gt.labels == error.label) & ~gt.ignore]]
        else:
            about = f"scored {error.score:.2f}, below the threshold" if error.score >= 0 else "not detected"
            if finder:
                about = f"(the model that missed it: {about})"
            elif overlaps_loosely(error.box, detected):
                about = "detected, but no box of its own reaches IoU 0.5"
            outlines = [(box, COLOURS["detected"]) for box in detected]
        outlines.append((error.box, COLOURS["labelled" if are_misses else "detected"]))
        try:
            pixels = read_photo(photo.path)
            images = [crop_around(pixels, error.box, outlines, CROP_SIZE), draw_outlines(pixels, outlines, WHOLE_SIZE)]
        except UserError:  # a results file is scored without opening any photo
            images = []
        pictures.append(Picture(name, about, photo.path.name, list(map(image_uri, images))))
    return pictures


def _worst(errors: Sequence[ErrorCase]) -> list[ErrorCase]:
    """The worst of each class, round-robin, so that one frequent class does not fill the gallery."""
    counts: Counter[int] = Counter()
    rank_in_class = {}
    for error in errors:
        rank_in_class[error] = counts[error.label]
        counts[error.label] += 1
    chosen = sorted(errors, key=rank_in_class.__getitem__)[:MAX_PICTURES]
    return [error for error in errors if error in chosen]
