"""The runs that a study consists of. Every setting is checked here, before the first run starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfdefect.config import Config, flatten, nearest
from tfdefect.errors import UserError
from tfdefect.presets import preset
from tfdefect.run_folder import RunFolder
from tfdefect.studies.definition import Study, Variant

PRETRAINING = Variant(name="pre-training")
OF_DATA = ("data.", "detect.defect_classes")
DECIDED_BY_THE_STUDY = {"train.seed": "seeds", "data.folds": "folds", "data.fold": "folds"}


@dataclass(frozen=True)
class Trial:
    """One variant at one seed and fold."""

    variant: Variant
    config: Config
    data: tuple[str, ...]
    run: RunFolder
    split: str = "val"  # the one that is scored

    @property
    def repeat(self) -> str:
        return repeat_name(self.config.train.seed, self.config.data.fold if self.config.data.folds else None)

    @property
    def evaluation(self) -> Path:
        """The folder with the `metrics.json` and `report.html` of the scored split."""
        return self.run.path if self.split == "val" else self.run.path / self.split

    @property
    def trained(self) -> bool:
        return (self.run.path / "report.html").is_file()  # a run writes it last

    @property
    def finished(self) -> bool:
        return (self.evaluation / "report.html").is_file()

    def __str__(self) -> str:
        return f"{self.variant.name}, {self.repeat}"


def repeat_name(seed: int | None, fold: int | None) -> str:
    return " ".join(f"{name} {value}" for name, value in (("seed", seed), ("fold", fold)) if value is not None)


def plan_trials(
    study: Study,
    data: Sequence[str],
    out: Path,
    *,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    only: Sequence[str] = (),
    pretraining_data: Sequence[str] = (),
) -> list[Trial]:
    """Pre-training first, then every variant at each repeat in turn, so that a stopped study has a whole table.

    `settings` go over the study's and under a variant's own, which are what it tests. `epochs` goes over all.
    """
    variants = _chosen(study.all_variants, only)
    shared = dict(flatten(study.settings)) | dict(flatten(settings or {}))
    length = {} if epochs is None else {"train.epochs": epochs}

    def configure(variant: Variant, own: Mapping[str, Any], repeat: Mapping[str, Any]) -> Config:
        # Settings that describe the study's data say nothing about the pre-training data.
        fitting = {
            key: value for key, value in shared.items() if variant is not PRETRAINING or not key.startswith(OF_DATA)
        }
        changes = fitting | dict(flatten(own)) | length
        try:
            for key in changes.keys() & DECIDED_BY_THE_STUDY.keys():
                raise UserError(f"a study sets {key} itself, from its `{DECIDED_BY_THE_STUDY[key]}`")
            for key in (key for key, _ in flatten(variant.settings) if key.startswith("data.")):
                raise UserError(f"variants are compared on the same photos, so {key} belongs in the study's settings")
            return preset(variant.model or study.model).with_settings(changes | dict(repeat))
        except UserError as error:
            raise UserError(f"variant '{variant.name}': {error}") from None

    trials, source = [], RunFolder(out / PRETRAINING.folder)
    if any(variant.transfer for variant in variants):
        if not pretraining_data:
            raise UserError("This study pre-trains on a second data set. Give it with --pretraining-data.")
        config = configure(PRETRAINING, study.pretraining or {}, {})
        trials.append(Trial(PRETRAINING, config, tuple(pretraining_data), source))
    elif pretraining_data:
        raise UserError("--pretraining-data was given, but none of these variants starts from a pre-training run.")

    for seed in study.seeds:
        for fold in range(max(study.folds, 1)):
            repeat = {"train.seed": seed, "data.folds": study.folds, "data.fold": fold}
            name = f"seed{seed}-fold{fold}" if study.folds else f"seed{seed}"
            for variant in variants:
                start = {"train.start_from": source.path.resolve()} if variant.transfer else {}
                config = configure(variant, variant.settings, repeat | start)
                run = RunFolder(out / "runs" / variant.folder / name)
                trials.append(Trial(variant, config, tuple(data), run, study.split))
    return trials


def _chosen(variants: Sequence[Variant], only: Sequence[str]) -> list[Variant]:
    known = [variant.name for variant in variants]
    for name in only:
        if name not in known:
            raise UserError(f"The study has no variant '{name}'. Did you mean '{nearest(name, known)}'?")
    return [variant for variant in variants if not only or variant.name in only]
