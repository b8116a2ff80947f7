"""Building the rows of a study's table: its finished runs, other detectors' results, and published metrics."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfdefect.config import read_config
from tfdefect.equipment.classes import infer_defect_classes
from tfdefect.evaluation import choose_thresholds, score
from tfdefect.evaluation.results_file import read_results
from tfdefect.inference.loading import open_model
from tfdefect.inference.predictor import Predictor
from tfdefect.media.photos import read_photo
from tfdefect.parsing import read_json
from tfdefect.records import Dataset, Detections, Photo
from tfdefect.startup import start_tensorflow
from tfdefect.studies.definition import Study, Variant
from tfdefect.studies.metrics import select_metrics
from tfdefect.studies.plan import PRETRAINING, Trial, run_name
from tfdefect.studies.rows import Comparison, ComparisonRow, RunResult

log = logging.getLogger(__name__)

NUM_EXAMPLES = 4  # photos on which every row's detections are drawn
VAL_NOTE = "Each run's epoch was chosen on the photos that score it here, so new ones will score a little lower."
AREA_NOTE = "mAP50 and AP50 are areas under the precision-recall curve, not means over COCO's 101 points."


class ComparisonBuilder:
    """Other detectors' results are scored on construction, so that a bad file is refused before any training."""

    def __init__(self, study: Study, datasets: Mapping[Trial, Dataset], out: Path) -> None:
        self.study, self.datasets, self.out = study, datasets, out
        self.trials = [trial for trial in datasets if trial.variant is not PRETRAINING]
        # Examples come from the first seed and fold, so that none of its models has trained on them.
        dataset = datasets[self.trials[0]]
        self.class_names, photos = dataset.classes, dataset.splits[study.split]
        self.example_indices = _example_indices(photos, self.class_names)
        self.examples = [photos[index] for index in self.example_indices]
        self.external_rows = [self._external_row(name, path) for name, path in study.results.items()]

    def build(self) -> Comparison:
        """Compare the finished runs. Models are timed now, one after the other, so on the same hardware."""
        study = self.study
        variants = {trial.variant.name: trial.variant for trial in self.trials}
        rows = [*map(self._variant_row, variants.values()), *self.external_rows]
        rows += [ComparisonRow(name, (), paper) for name, paper in study.published.items() if name not in study.results]
        notes = list(study.notes)
        if missing := sum(not trial.finished for trial in self.trials):
            notes.insert(0, f"Incomplete: {missing} of {len(self.trials)} runs have not finished.")
        if study.split == "val":
            notes.append(VAL_NOTE)
        if study.protocol == "area":
            notes.append(AREA_NOTE)
        if any(row.cost for row in rows):
            from tfdefect.studies.cost import describe_hardware

            notes.append(
                f"Latency is from one decoded photo to its boxes, in TensorFlow on {describe_hardware()}. "
                "A multiply-add counts as two FLOPs."
            )
        sweep_setting = study.sweep.setting if study.sweep else None
        pretraining = list(map(self._run_result, self._finished_trials(PRETRAINING)))
        return Comparison(study.title, notes, rows, self.class_names, self.examples, sweep_setting, pretraining)

    def _finished_trials(self, variant: Variant) -> list[Trial]:
        return [trial for trial in self.datasets if trial.variant is variant and trial.finished]

    def _variant_row(self, variant: Variant) -> ComparisonRow:
        trials = self._finished_trials(variant)
        if not trials:
            return ComparisonRow(variant.name, (), variant.paper, variant.at)
        runs = list(map(self._run_result, trials))
        start_tensorflow()
        from tfdefect.studies.cost import measure_cost

        log.info("Timing %s.", variant.name)
        first, images = trials[0], [read_photo(photo.path) for photo in self.examples]
        predictor = Predictor(*open_model(first.run.path))
        cost = measure_cost(read_config(first.run.config), predictor, images[0])
        detections = []
        if first.config.data == self.trials[0].config.data:  # another fold may have trained on the examples
            detections = [_above_thresholds(raw, predictor.metadata.thresholds) for raw in predictor.detect(images)]
        return ComparisonRow(variant.name, runs, variant.paper, variant.at, cost, detections)

    def _run_result(self, trial: Trial) -> RunResult:
        metrics = select_metrics(read_json(trial.evaluation_folder / "metrics.json"), self.study.protocol)
        report = (trial.evaluation_folder / "report.html").relative_to(self.out).as_posix()
        return RunResult(trial.name, metrics, trial.run.read_history(), report)

    def _external_row(self, name: str, pattern: Path) -> ComparisonRow:
        """Score another detector's COCO results. `pattern` may hold `{seed}` and `{fold}`."""
        runs: dict[Path, RunResult] = {}
        examples: list[Detections] = []
        for trial in self.trials:
            seed, fold = trial.config.train.seed, trial.config.data.fold
            path = Path(str(pattern).replace("{seed}", str(seed)).replace("{fold}", str(fold)))
            if path in runs:
                continue
            dataset = self.datasets[trial]
            photos = dataset.splits[trial.split]
            category_ids = dataset.category_ids_of(trial.split) if len(trial.data) == 1 else None
            read = read_results(path, photos, dataset.classes, category_ids).detections
            detections = [found[found.labels < len(dataset.classes)] for found in read]  # no mean counts other classes
            label = run_name(seed if "{seed}" in str(pattern) else None, fold if "{fold}" in str(pattern) else None)
            metrics = score(photos, detections, dataset.classes).metrics
            runs[path] = RunResult(label or path.name, select_metrics(metrics, self.study.protocol))
            if not examples:
                thresholds = choose_thresholds(photos, detections, dataset.classes)
                examples = [_above_thresholds(detections[index], thresholds) for index in self.example_indices]
        return ComparisonRow(name, list(runs.values()), self.study.published.get(name, {}), detections=examples)


def _example_indices(photos: Sequence[Photo], class_names: tuple[str, ...]) -> list[int]:
    """The photos with the most defect classes, then the most defects. The choice is independent of any model."""
    defect_labels = [class_names.index(name) for name in infer_defect_classes(class_names, photos)]
    defects = [photo.annotations.labels[np.isin(photo.annotations.labels, defect_labels)] for photo in photos]
    return sorted(range(len(photos)), key=lambda i: (-len(set(defects[i])), -len(defects[i])))[:NUM_EXAMPLES]


def _above_thresholds(detections: Detections, thresholds: Sequence[float]) -> Detections:
    return detections[detections.scores >= np.asarray(thresholds)[detections.labels]]
