"""The schema of a study file. The papers' own studies are in `papers/`."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from tfdefect.config import read_yaml
from tfdefect.config.base import nearest
from tfdefect.config.fields import Settings
from tfdefect.errors import UserError
from tfdefect.studies.metrics import CLASS_PREFIX, COLUMNS, Protocol

PAPERS = Path(__file__).with_name("papers")


def _check_name(name: str) -> str:
    # A leading sign would be a formula in a spreadsheet, and a leading dot could lead out of the study's folder.
    if not (name[:1].isalnum() and name.isprintable() and len(name) <= 60):
        raise ValueError(f"a name starts with a letter or digit and has at most 60 characters, unlike {name!r}")
    return name


def _check_column(name: str) -> str:
    if name not in COLUMNS and not name.startswith(CLASS_PREFIX):
        raise ValueError(f"{name!r} is not a column. There are: {', '.join(COLUMNS)}, {CLASS_PREFIX}<class>")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
PublishedMetrics = dict[Annotated[str, AfterValidator(_check_column)], float]


class Variant(Settings):
    name: Name
    model: str | None = None  # a preset other than the study's
    settings: dict[str, Any] = Field(default_factory=dict)
    transfer: bool = False  # start from the study's pre-training run
    at: float | None = None  # its x value in the sweep's plot
    paper: PublishedMetrics = Field(default_factory=dict)  # what a paper reports for it, by column

    @property
    def folder(self) -> str:
        return re.sub(r"[^\w.=-]+", "-", self.name.lower()).strip("-.")


class Sweep(Settings):
    setting: str
    values: Annotated[tuple[int | float, ...], Field(min_length=1)]
    paper: dict[float, PublishedMetrics] = Field(default_factory=dict)  # by value


class Study(Settings):
    title: str = "Study"
    notes: tuple[str, ...] = ()
    model: str
    settings: dict[str, Any] = Field(default_factory=dict)  # of every variant
    pretraining: dict[str, Any] | None = None  # the settings of one run on other data, to transfer from
    variants: tuple[Variant, ...] = ()
    sweep: Sweep | None = None
    seeds: Annotated[tuple[int, ...], Field(min_length=1)] = (0,)
    folds: int = 0
    split: Literal["val", "test"] = "val"
    protocol: Protocol = "sizes"
    results: dict[Name, Path] = Field(default_factory=dict)  # other detectors' COCO results files
    published: dict[Name, PublishedMetrics] = Field(default_factory=dict)  # what a paper reports for other detectors

    @property
    def all_variants(self) -> tuple[Variant, ...]:
        """Those listed, then one for each value of the sweep."""
        if not (sweep := self.sweep):
            return self.variants
        short_name = sweep.setting.rpartition(".")[2]
        swept = (
            Variant(name=f"{short_name}={at:g}", settings={sweep.setting: at}, at=at, paper=sweep.paper.get(at, {}))
            for at in sweep.values
        )
        return (*self.variants, *swept)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        variants = self.all_variants
        if not variants:
            raise ValueError("a study needs variants or a sweep")
        names = Counter([*(variant.folder for variant in variants), *(Variant(name=n).folder for n in self.results)])
        if duplicates := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two rows are named alike: {duplicates[0]}")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is given twice")
        if self.pretraining is None and any(variant.transfer for variant in variants):
            raise ValueError("a variant with transfer needs the study to have pretraining settings")
        if self.folds and self.split == "val" and any("{fold}" not in str(path) for path in self.results.values()):
            raise ValueError("each fold has its own photos, so a results file needs {fold} in its name")
        return self


def builtin_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PAPERS.glob("*.yaml"))}


def read_study(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Study:
    """Read and validate a study's definition.

    Args:
        source: A YAML file, or the name of a built-in study.
        overrides: Fields to replace, such as `{"seeds": [0, 1]}`. Any `results` are added to the file's.

    Returns:
        The `Study`, with the fields of the file as attributes.

    Example:
        >>> [variant.name for variant in tfdefect.read_study("ssd-ablation").variants]
    """
    path, builtin = Path(source), builtin_studies()
    if not path.is_file():
        if str(source) not in builtin:
            raise UserError(
                f"'{source}' is neither a file nor a built-in study. Did you mean "
                f"'{nearest(str(source), list(builtin))}'? There are: {', '.join(builtin)}."
            )
        path = builtin[str(source)]
    try:
        study = Study.model_validate(read_yaml(path))
        results = {name: path.parent / file for name, file in study.results.items()}
        overrides = overrides or {}
        return Study.model_validate({**dict(study), **overrides, "results": results | overrides.get("results", {})})
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(str(part) for part in first_error["loc"] if part != "[key]")
        parts = (str(source), location, first_error["msg"].removeprefix("Value error, "))
        raise UserError(": ".join(filter(None, parts))) from None
