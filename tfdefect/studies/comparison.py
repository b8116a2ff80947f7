"""Gathering the rows of a study's table: its finished runs, other detectors' results, and published figures."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfdefect.config import read_config
from tfdefect.datasets.parsing import read_json
from tfdefect.evaluation import choose_thresholds, score
from tfdefect.evaluation.results_file import read_results
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes import open_model
from tfdefect.media.photos import read_photo
from tfdefect.metadata import default_defect_classes
from tfdefect.records import Detections, Photo
from tfdefect.startup import start_tensorflow
from tfdefect.studies.definition import Study
from tfdefect.studies.measures import accuracy
from tfdefect.studies.plan import PRETRAINING, Trial, repeat_name
from tfdefect.studies.rows import Comparison, Repeat, Row
from tfdefect.studies.running import Datasets

log = logging.getLogger(__name__)

SHOWN_PHOTOS = 4
CHOSEN_ON_VAL = "Each run's epoch was chosen on the photos that score it here, so new ones will score a little lower."
AREA = "mAP50 and AP50 are areas under the precision-recall curve, not means over COCO's 101 points."


class Comparer:
    """Other detectors' files are read and scored at once, so that a bad one is refused before any training."""

    def __init__(self, study: Study, trials: Sequence[Trial], datasets: Datasets, out: Path) -> None:
        self.study, self.datasets, self.out = study, datasets, out
        self.pretraining = [trial for trial in trials if trial.variant is PRETRAINING]
        self.trials = [trial for trial in trials if trial.variant is not PRETRAINING]
        # Boxes are drawn for the first seed and fold, whose models have all not seen these photos.
        dataset = datasets.of(self.trials[0])
        self.classes, self.held_out = dataset.classes, dataset.splits[study.split]
        self.shown = _most_telling(self.held_out, self.classes)
        self.others = [self._results_row(name, path) for name, path in study.results.items()]

    def compare(self) -> Comparison:
        """The study as far as it has come. Models are timed now, one after the other, so on the same hardware."""
        study = self.study
        variants = {trial.variant.name: trial.variant for trial in self.trials}
        rows = [self._variant_row([t for t in self.trials if t.variant.name == name]) for name in variants]
        rows += self.others
        rows += [Row(name, paper=paper) for name, paper in study.published.items() if name not in study.results]
        notes = [*study.notes, *[CHOSEN_ON_VAL] * (study.split == "val"), *[AREA] * (study.protocol == "area")]
        if missing := sum(not trial.finished for trial in self.trials):
            notes.insert(0, f"Incomplete: {missing} of {len(self.trials)} runs have not finished.")
        if any(row.cost for row in rows):
            from tfdefect.studies.cost import describe_hardware

            notes.append(
                f"Latency is from one decoded photo to its boxes, in TensorFlow on {describe_hardware()}. "
                "A multiply-add counts as two FLOPs."
            )
        return Comparison(
            title=study.title,
            notes=notes,
            rows=rows,
            classes=self.classes,
            photos=[self.held_out[index] for index in self.shown],
            axis=study.sweep.setting if study.sweep else None,
            pretraining=[self._repeat(trial) for trial in self.pretraining if trial.finished],
        )

    def _variant_row(self, trials: Sequence[Trial]) -> Row:
        variant, finished = trials[0].variant, [trial for trial in trials if trial.finished]
        row = Row(variant.name, [self._repeat(trial) for trial in finished], variant.paper, variant.at)
        if not finished:
            return row
        start_tensorflow()
        from tfdefect.studies.cost import measure_cost

        log.info("Timing %s.", variant.name)
        first, pixels = finished[0], [read_photo(self.held_out[index].path) for index in self.shown]
        predictor = Predictor(*open_model(first.run.path))
        row = replace(row, cost=measure_cost(read_config(first.run.config), predictor, pixels[0]))
        if first.config.data != self.trials[0].config.data:  # it may have trained on these photos
            return row
        return replace(row, boxes=[_kept(found, predictor.metadata.thresholds) for found in predictor.detect(pixels)])

    def _repeat(self, trial: Trial) -> Repeat:
        figures = accuracy(read_json(trial.evaluation / "metrics.json"), self.study.protocol)
        report = (trial.evaluation / "report.html").relative_to(self.out).as_posix()
        return Repeat(trial.repeat, figures, trial.run.read_history(), report)

    def _results_row(self, name: str, pattern: Path) -> Row:
        repeats: dict[Path, Repeat] = {}
        boxes: list[Detections] = []
        for trial in self.trials:
            seed, fold = trial.config.train.seed, trial.config.data.fold
            path = Path(str(pattern).replace("{seed}", str(seed)).replace("{fold}", str(fold)))
            if path in repeats:
                continue
            dataset = self.datasets.of(trial)
            photos = dataset.splits[trial.split]
            merged = len(trial.data) > 1
            found = read_results(
                path, photos, dataset.classes, None if merged else dataset.category_ids_of(trial.split)
            )
            label = repeat_name(seed if "{seed}" in str(pattern) else None, fold if "{fold}" in str(pattern) else None)
            metrics = score(photos, found, dataset.classes).metrics
            repeats[path] = Repeat(label or path.name, accuracy(metrics, self.study.protocol))
            if not boxes:
                thresholds = choose_thresholds(photos, found, dataset.classes, None)
                boxes = [_kept(found[index], thresholds) for index in self.shown]
        return Row(name, list(repeats.values()), self.study.published.get(name, {}), boxes=boxes)


def _most_telling(photos: Sequence[Photo], classes: tuple[str, ...]) -> list[int]:
    """The photos with the most kinds of defect, then the most defects. No model's result has a say."""
    defects = [classes.index(name) for name in default_defect_classes(classes)]

    def richness(index: int) -> tuple[int, int]:
        labels = photos[index].annotations.labels
        own = labels[np.isin(labels, defects)]
        return len(set(own)), len(own)

    return sorted(range(len(photos)), key=richness, reverse=True)[:SHOWN_PHOTOS]


def _kept(found: Detections, thresholds: Sequence[float]) -> Detections:
    return found[found.scores >= np.asarray(thresholds)[found.labels]]
