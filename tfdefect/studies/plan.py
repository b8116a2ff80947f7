"""The runs that a study consists of. Every setting is checked here, before the first run starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tfdefect.config import Config, preset
from tfdefect.config.base import flatten, nearest
from tfdefect.errors import UserError
from tfdefect.run_folder import RunFolder
from tfdefect.studies.definition import Study, Variant

PRETRAINING = Variant(name="pre-training")
DATA_SETTING_PREFIXES = ("data.", "detect.defect_classes")
RESERVED_SETTINGS = {"train.seed": "seeds", "data.folds": "folds", "data.fold": "folds"}


@dataclass(frozen=True, eq=False)
class Trial:
    """One variant at one seed and fold."""

    variant: Variant
    config: Config
    data: tuple[str, ...]
    run: RunFolder
    split: str = "val"  # the one that is scored

    @property
    def name(self) -> str:
        return run_name(self.config.train.seed, self.config.data.fold if self.config.data.folds else None)

    @property
    def evaluation_folder(self) -> Path:
        """The folder with the `metrics.json` and `report.html` of the scored split."""
        return self.run.path if self.split == "val" else self.run.path / self.split

    @property
    def finished(self) -> bool:
        return (self.evaluation_folder / "report.html").is_file()

    def __str__(self) -> str:
        return f"{self.variant.name}, {self.name}"


def run_name(seed: int | None, fold: int | None) -> str:
    return " ".join(f"{name} {value}" for name, value in (("seed", seed), ("fold", fold)) if value is not None)


def plan_trials(
    study: Study,
    data: tuple[str, ...],
    out: Path,
    settings: Mapping[str, Any],
    epochs: int | None,
    only: Sequence[str],
    pretraining_data: tuple[str, ...],
) -> list[Trial]:
    """Pre-training first, then all variants for each seed and fold in turn, so that a stopped study has a full table.

    `settings` override the study's, but not a variant's own, which are what it tests. `epochs` overrides all.
    """
    names = [variant.name for variant in study.all_variants]
    if unknown := [name for name in only if name not in names]:
        raise UserError(f"The study has no variant '{unknown[0]}'. Did you mean '{nearest(unknown[0], names)}'?")
    variants = [variant for variant in study.all_variants if not only or variant.name in only]
    shared = dict(flatten(study.settings)) | dict(flatten(settings))

    def configure(variant: Variant, settings: dict[str, Any], run_settings: dict[str, Any]) -> Config:
        if epochs is not None:
            settings = settings | {"train.epochs": epochs}
        try:
            if key := next((key for key in settings if key in RESERVED_SETTINGS), None):
                raise UserError(f"a study sets {key} itself, from its `{RESERVED_SETTINGS[key]}`")
            if key := next((key for key, _ in flatten(variant.settings) if key.startswith("data.")), None):
                raise UserError(f"variants are compared on the same photos, so {key} belongs in the study's settings")
            return preset(variant.model or study.model).with_settings(settings | run_settings)
        except UserError as error:
            raise UserError(f"variant '{variant.name}': {error}") from None

    trials, pretraining_run = [], RunFolder(out / PRETRAINING.folder)
    if any(variant.transfer for variant in variants):
        if not pretraining_data:
            raise UserError("This study pre-trains on a second data set. Give it with --pretraining-data.")
        # Settings that describe the study's data do not apply to the pre-training data.
        general = {key: value for key, value in shared.items() if not key.startswith(DATA_SETTING_PREFIXES)}
        config = configure(PRETRAINING, general | dict(flatten(study.pretraining or {})), {})
        trials.append(Trial(PRETRAINING, config, pretraining_data, pretraining_run))
    elif pretraining_data:
        raise UserError("--pretraining-data was given, but none of these variants starts from a pre-training run.")

    for seed, fold, variant in product(study.seeds, range(max(study.folds, 1)), variants):
        run_settings: dict[str, Any] = {"train.seed": seed, "data.folds": study.folds, "data.fold": fold}
        if variant.transfer:
            run_settings["train.start_from"] = pretraining_run.path.resolve()
        config = configure(variant, shared | dict(flatten(variant.settings)), run_settings)
        run = RunFolder(out / "runs" / variant.folder / (f"seed{seed}-fold{fold}" if study.folds else f"seed{seed}"))
        trials.append(Trial(variant, config, data, run, study.split))
    return trials
