"""How many defective photos pass as clean: by cross-validated thresholds, and on photos unlike the model's own."""

from pathlib import Path

import numpy as np

from benchmarks.reporting import new_parser, report
from tfdefect.api.evaluate import evaluate
from tfdefect.api.predict import load
from tfdefect.config.sections import DetectSettings
from tfdefect.evaluation import Evaluation, calibrate_review, choose_thresholds, score
from tfdefect.metadata import Metadata
from tfdefect.verdicts import Criteria, Status

FOLDS = 5
COUNTS = ("defective_photos", "defective_photos_passed", "clean_photos", "clean_photos_passed")


def cross_validate(result: Evaluation, model: Metadata, seed: int) -> dict[str, float]:
    """Each photo is judged by thresholds that were chosen on the other folds."""
    folds, totals = np.random.default_rng(seed).permutation(len(result.photos)) % FOLDS, np.zeros(len(COUNTS) + 1)
    for fold in range(FOLDS):
        known, new = (
            [[values[index] for index in np.flatnonzero(mask)] for values in (result.photos, result.detections)]
            for mask in (folds != fold, folds == fold)
        )
        tuned = model.model_copy(update={"thresholds": choose_thresholds(*known, model.classes, warn=False)})
        tuned = tuned.model_copy(update={"review": calibrate_review(*known, tuned, DetectSettings().max_passed)})
        counts = score(*new, model.classes, model=tuned).metrics["inspection"]
        totals += [
            *(counts[key] for key in COUNTS),
            counts["false_boxes_per_photo_with_review"] * np.mean(folds == fold),
        ]
    return dict(zip((*COUNTS, "false boxes a photo"), totals.tolist(), strict=True))


def main() -> None:
    parser = new_parser(__doc__, "verdicts")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--data", type=Path, required=True, help="with the model's classes")
    parser.add_argument("--unfamiliar", type=Path, nargs="*", default=[], help="other labelled photos")
    parser.add_argument("--repeats", type=int, default=5, help="of the cross-validation, each with other folds")
    arguments = parser.parse_args()
    predictor = load(arguments.model, fastest=True)
    model, own = predictor.metadata, evaluate(predictor, arguments.data)
    rows = [{"folds' seed": seed, **cross_validate(own, model, seed)} for seed in range(arguments.repeats)]

    criteria, notes = Criteria.of(model.classes, model.thresholds, model.defect_classes, model), []
    usual = np.array([found.distance or 0 for found in own.detections])
    for data in (arguments.data, *arguments.unfamiliar):
        result = own if data is arguments.data else evaluate(predictor, data)
        defects = np.isin(result.classes, result.metrics["inspection"]["defect_classes"])
        is_defective = np.array([defects[photo.annotations.labels].any() for photo in result.photos])
        statuses = np.array([criteria.verdict(found)[0] for found in result.detections])
        for kind, mask in (("defective", is_defective), ("clean", ~is_defective)):
            counts = ", ".join(f"{count} {status}" for status in Status if (count := (statuses[mask] == status).sum()))
            notes.append(f"{data.name}, {mask.sum()} {kind} photos, at the stored thresholds: {counts}.")
        distances = np.array([found.distance or 0 for found in result.detections])
        notes.append(
            f"{data.name}: {(distances > criteria.max_distance).sum()} of {len(distances)} photos lie beyond "
            f"the distance limit; ROC AUC against {arguments.data.name} {(distances[:, None] > usual).mean():.3f}."
        )
    report(arguments.out, rows, *notes)


if __name__ == "__main__":
    main()
