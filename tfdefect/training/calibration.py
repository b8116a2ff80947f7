"""What a run decides once its weights are final: its views, its two thresholds, and which photos it knows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfdefect.config import Config
from tfdefect.datasets.statistics import resize_scales, target_labels
from tfdefect.evaluation import calibrate_review, choose_thresholds, quick_score
from tfdefect.evaluation.thresholds import describe_choice
from tfdefect.inference.familiarity import Embedding, fit_familiarity, photo_distance
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.pyramid import read_picture
from tfdefect.inference.views.viewer import Viewer
from tfdefect.metadata import Metadata
from tfdefect.records import Dataset, Examined, Photo
from tfdefect.threads import parallel_map

log = logging.getLogger(__name__)

EQUAL_SCORES = 0.005  # of the mean of mAP50 and AP50-95
REFERENCE_PHOTOS = 200  # training photos whose features stand for all
MODES = "whole", "tiled", "closer"

ViewScores = dict[str, dict[str, float | None]]  # by mode: `map50`, `ap` and `views_per_photo`


@dataclass(frozen=True)
class Calibration:
    metadata: Metadata
    detections: list[Examined]  # of the validation photos, as that model gives them
    views: ViewScores


def calibrate(predictor: Predictor, config: Config, dataset: Dataset) -> Calibration:
    photos, settings = dataset.splits["val"], config.detect
    model = predictor.metadata.model_copy(update={"whole_scale": float(resize_scales(config, photos).min())})
    results: dict[str, tuple[list[Examined], list[list[Embedding]]]] = {}
    scores: ViewScores = {}
    for mode in MODES if settings.views == "auto" else (settings.views,):
        viewer = Viewer(model.model_copy(update={"views": mode}))
        if results and not any(viewer.looks_again((photo.width, photo.height)) for photo in photos):
            results[mode] = results["whole"]
        else:
            log.info("Examining the validation photos: %s.", mode)
            results[mode] = _examine(predictor, viewer, photos)
        detections = results[mode][0]
        views = float(np.mean([found.views for found in detections]))
        scores[mode] = {**quick_score(photos, detections, model.classes), "views_per_photo": views}
    # Without a defect to find, the scores cannot say that the views of training are needless.
    chosen = choose_views(scores) if np.array(model.is_defect)[target_labels(photos)].any() else model.views
    model = model.model_copy(update={"views": chosen})
    detections, embeddings = results[chosen]

    log.info("Choosing thresholds on the validation photos.")
    thresholds = choose_thresholds(photos, detections, model.classes, settings.recall)
    familiarity = None
    if settings.unfamiliar_share:
        log.info("Measuring the features of the training photos.")
        training = dataset.splits["train"]
        sample = [training[index] for index in np.random.default_rng(0).permutation(len(training))[:REFERENCE_PHOTOS]]
        reference = _examine(predictor, Viewer(model), sample)[1]
        familiarity = fit_familiarity(reference, embeddings, settings.unfamiliar_share)
        distances = (photo_distance(familiarity, views) for views in embeddings)
        detections = [replace(found, distance=value) for found, value in zip(detections, distances, strict=True)]
    origin = describe_choice(settings.recall, f"the run's {len(photos)} validation photos")
    model = model.model_copy(update={"thresholds": thresholds, "threshold_origin": origin, "familiarity": familiarity})
    review = calibrate_review(photos, detections, model, settings.max_passed)
    return Calibration(model.model_copy(update={"review": review}), detections, scores)


def choose_views(scores: ViewScores) -> str:
    """Of the modes that score as well as the best, the one with the fewest views; of equals, the first."""
    means = {mode: ((row["map50"] or 0) + (row["ap"] or 0)) / 2 for mode, row in scores.items()}
    good = [mode for mode, mean in means.items() if mean >= max(means.values()) - EQUAL_SCORES]
    return min(good, key=lambda mode: scores[mode]["views_per_photo"] or 0)


def _examine(
    predictor: Predictor, viewer: Viewer, photos: Sequence[Photo]
) -> tuple[list[Examined], list[list[Embedding]]]:
    pictures = parallel_map(lambda photo: read_picture(viewer, photo.path), photos)
    results = list(predictor.detect_and_embed(pictures, viewer))
    return [found for found, _ in results], [views for _, views in results]
