"""`tfdefect.study`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdefect.errors import UserError
from tfdefect.files import write_text
from tfdefect.run_folder import RunFolder
from tfdefect.studies.definition import Study, read_study
from tfdefect.studies.plan import Trial, plan_trials

if TYPE_CHECKING:
    import pandas

    from tfdefect.datasets.loading import DataPaths
    from tfdefect.studies.rows import Comparison

RECORD = "study.json"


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
        from tfdefect.studies.tables import notes_of, readable_tables
        from tfdefect.tables import notebook_html

        return notebook_html(notes_of(self.comparison), readable_tables(self.comparison)["Accuracy"])


@dataclass(frozen=True)
class PlannedStudy:
    definition: Study
    trials: Sequence[Trial]
    out: Path

    def run(self, train: bool = True) -> StudyResult:
        """Finish the runs, unless `train` is false, and write the tables and the page from those that are finished."""
        # Imported here so that a mistyped setting is refused at once.
        from tfdefect.studies.comparison import Comparer
        from tfdefect.studies.page import write_study
        from tfdefect.studies.running import Datasets, check_trials, run_trials
        from tfdefect.training.run_record import locked

        out, datasets = self.out, Datasets()
        if out.exists() and not (out / RECORD).exists() and any(out.iterdir()):
            raise UserError(f"{out} is not empty, and is not a study's folder. Choose another --out.")
        check_trials(self.trials, datasets)
        comparer = Comparer(self.definition, self.trials, datasets, out)
        out.mkdir(parents=True, exist_ok=True)
        write_text(out / RECORD, self.definition.model_dump_json(indent=2))
        failed = []
        if train:
            with locked(RunFolder(out)):
                failed = run_trials(self.trials)
        comparison = comparer.compare()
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
    """The runs of a study file, or of a ready study by name. Nothing is read but that file, and nothing is written."""
    changes = {"seeds": seeds, "folds": folds, "split": split, "results": results}
    definition = read_study(source, {name: value for name, value in changes.items() if value is not None})
    folder = Path(out) if out else Path("runs", f"study-{Path(source).stem}")
    try:
        trials = plan_trials(
            definition,
            _listed(data),
            folder,
            settings=settings,
            epochs=epochs,
            only=only,
            pretraining_data=_listed(pretraining_data),
        )
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    return PlannedStudy(definition, trials, folder)


def study(source: str | Path, data: DataPaths, out: str | Path | None = None, **options: Any) -> StudyResult:
    """Run a study, or continue the one in `out`. The `options` are those of `plan_study`."""
    return plan_study(source, data, out, **options).run()


def _listed(paths: DataPaths) -> list[str]:
    return [str(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
