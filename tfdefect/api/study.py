"""`tfdefect.study`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdefect.errors import UserError
from tfdefect.files import as_paths, locked, write_text
from tfdefect.studies.definition import Study, read_study
from tfdefect.studies.plan import Trial, plan_trials
from tfdefect.urls import local_path

if TYPE_CHECKING:
    import pandas

    from tfdefect.datasets.loading import DataPaths
    from tfdefect.studies.rows import Comparison

STUDY_FILE = "study.json"


@dataclass(frozen=True)
class StudyResult:
    path: Path
    comparison: Comparison
    failed: Sequence[Trial]

    def to_dataframe(self) -> pandas.DataFrame:
        """The rows of `table.csv`. Needs pandas."""
        import pandas

        return pandas.read_csv(self.path / "table.csv")

    def _repr_html_(self) -> str:
        from tfdefect.studies.tables import display_tables, table_notes
        from tfdefect.tables import notebook_html

        return notebook_html(table_notes(self.comparison), display_tables(self.comparison)["Accuracy"])


@dataclass(frozen=True)
class PlannedStudy:
    definition: Study
    trials: Sequence[Trial]
    out: Path

    def run(self, train: bool = True) -> StudyResult:
        """Finish the runs, unless `train` is false, and write the tables and the page from those that are finished."""
        # Imported here so that a mistyped setting is refused at once.
        from tfdefect.studies.comparison import ComparisonBuilder
        from tfdefect.studies.page import write_study
        from tfdefect.studies.running import load_datasets, run_trials

        out = self.out
        if out.exists() and not (out / STUDY_FILE).exists() and any(out.iterdir()):
            raise UserError(f"{out} is not empty, and is not a study's folder. Choose another --out.")
        builder = ComparisonBuilder(self.definition, load_datasets(self.trials), out)
        out.mkdir(parents=True, exist_ok=True)
        write_text(out / STUDY_FILE, self.definition.model_dump_json(indent=2))
        failed = []
        if train:
            with locked(out, f"Another process is training in {out}."):
                failed = run_trials(self.trials)
        comparison = builder.build()
        write_study(out, comparison)
        return StudyResult(out, comparison, failed)


def plan_study(
    source: str | Path,
    data: DataPaths,
    out: str | Path | None = None,
    *,
    seeds: Sequence[int] | None = None,
    folds: int | None = None,
    split: str | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
    results: Mapping[str, str | Path] | None = None,
    pretraining_data: DataPaths = (),
) -> PlannedStudy:
    """The runs of a study file, or of a built-in study by name; see `study`. It reads only that file."""
    overrides = {"seeds": seeds, "folds": folds, "split": split, "results": results}
    definition = read_study(source, {name: value for name, value in overrides.items() if value is not None})
    folder = local_path(out) if out else Path("runs", f"study-{Path(source).stem}")
    try:
        trials = plan_trials(
            definition, as_paths(data), folder, settings or {}, epochs, only, as_paths(pretraining_data)
        )
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    return PlannedStudy(definition, trials, folder)


def study(source: str | Path, data: DataPaths, out: str | Path | None = None, **options: Any) -> StudyResult:
    """Train and compare a study's variants, or continue the study in `out`.

    Args:
        source: A YAML file, or the name of a built-in study.
        data: The labelled photos: a path, or several to merge.
        out: The study's folder (default: `runs/study-NAME`).
        **options: `seeds`, `folds` and `split` replace the study's own. `epochs` applies to every run, and
            `settings` to every variant that does not set them itself. `only` lists the variants to run.
            `results` maps other detectors' names to COCO results files. `pretraining_data` is for transfer.

    Returns:
        A `StudyResult`, with the folder's `path`, the `comparison`, the `failed` runs and `to_dataframe()`.

    Example:
        >>> tfdefect.study("cstd-heads", "photos/", seeds=[0, 1, 2]).to_dataframe()
    """
    return plan_study(source, data, out, **options).run()
