"""`tfdefect.load`, and the `predict` of what it gives."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tfdefect.api.fastest import open_fastest
from tfdefect.errors import UserError
from tfdefect.flight.inputs import Inputs, list_sources
from tfdefect.flight.inspection import Inspection
from tfdefect.flight.results import Job
from tfdefect.flight.running import check_options, run_job
from tfdefect.flight.sources import printable
from tfdefect.inference import starter
from tfdefect.inference.loading import is_saved_model, open_model, saved_model_of
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.runtimes import CONVERTED, outputs_at
from tfdefect.inference.views.viewer import Tiles, Viewer
from tfdefect.metadata import Metadata
from tfdefect.storage.downloads import local_model
from tfdefect.urls import absolute_location

WEIGHT_SUFFIXES = {".safetensors", ".keras", *(each.weights_suffix or each.suffix for each in CONVERTED.values())}


@dataclass(frozen=True)
class TrainedModel(Predictor):
    source: Path | None = None  # what it was loaded from

    def predict(
        self,
        photos: Inputs,
        out: str | Path | None = None,
        *,
        threshold: float | Mapping[str, float] | None = None,
        tiles: Tiles = "auto",
        every: int = 1,
        annotate: bool = False,
        shard: tuple[int, int] = (1, 1),
    ) -> Inspection:
        """Find defects in photos and videos.

        Args:
            photos: A file, folder, glob, video, `.txt` list of paths or uint8 [H,W,3] RGB array, or a list of them.
            out: A folder for the tables and the report. An interrupted job there is continued. Both may be URLs.
            threshold: Replaces the model's own confidence thresholds, for all classes or by name.
            tiles: `auto` (the model's own), `off`, `closer`, or the scale of tiles in input pixels per photo pixel.
            every: Of a video, one frame in this many is examined.
            annotate: Also write copies with the boxes drawn.
            shard: (i, n) takes the i-th of n shares of the files, from 1.

        Returns:
            An `Inspection`. An unreadable photo raises nothing: its result says so, and `unexamined` counts it.

        Example:
            >>> tfdefect.load("starter").predict("flight/", out="inspection").to_dataframe()
        """
        check_options(tiles, every, shard)
        if annotate and out is None:
            raise UserError("Annotated copies need an output folder.")
        location = None if out is None else absolute_location(out)
        job = describe_job(self.metadata, self.source, threshold, tiles, every, digest=out is not None)
        sources, root = list_sources(photos)
        return run_job(
            self.detect, job.model_copy(update={"root": root, "shard": tuple(shard)}), sources, location, annotate
        )


def load(model: str | os.PathLike[str], *, fastest: bool = False) -> TrainedModel:
    """Open a trained model for prediction.

    Args:
        model: A run folder, an export, a saved detector (`.keras`) or `starter`, as a path or a URL.
        fastest: Convert all but an export, once, for the fastest installed runtime.

    Returns:
        A `TrainedModel`, with `predict` for files, `detect` for pixels, and `metadata`.

    Example:
        >>> model = tfdefect.load("runs/demo", fastest=True)
    """
    starter.announce_starter(path := local_model(model))
    return TrainedModel(*(open_fastest if fastest else open_model)(path), source=source_of(path))


def source_of(path: Path) -> Path:
    return starter.FOLDER if starter.is_starter(path) else path.absolute()


def describe_job(
    model: Metadata,
    source: Path | None,
    threshold: float | Mapping[str, float] | None,
    tiles: Tiles,
    every: int,
    digest: bool = True,
) -> Job:
    """All of a job but its photos."""
    Viewer(model, tiles)  # refuses views that this model cannot take, before a folder is claimed
    return Job(
        format_version=2,
        model=model,
        weights=_weights_digest(source) if source and digest else "",
        model_name=printable(source.name) if source else "",
        thresholds=_thresholds(model, threshold),
        tiles=tiles,
        every=every,
        root="",
    )


def _thresholds(model: Metadata, chosen: float | Mapping[str, float] | None) -> tuple[float, ...]:
    by_name = dict(zip(model.classes, model.thresholds, strict=True))
    changes = chosen if isinstance(chosen, Mapping) else {} if chosen is None else dict.fromkeys(by_name, chosen)
    for name, score in changes.items():
        if name not in by_name:
            raise UserError(f"{name!r} is not a class of this model. Its classes are: {', '.join(by_name)}")
        if not 0 <= score <= 1:
            raise UserError(f"The threshold is a score from 0 to 1, not {score}.")
    return tuple({**by_name, **changes}.values())


def _weights_digest(source: Path) -> str:
    """Tells two models apart where their metadata does not. A SavedModel's index has checksums of its weights."""
    if is_saved_model(source):
        files = list(saved_model_of(source).glob("variables/*.index"))
    else:
        beside = (
            source.iterdir() if source.is_dir() else {file for name in CONVERTED for file in outputs_at(name, source)}
        )
        files = [file for file in beside if file.suffix in WEIGHT_SUFFIXES and file.is_file()]
    digest = hashlib.sha256()
    for file in sorted(files):
        with file.open("rb") as weights:
            digest.update(hashlib.file_digest(weights, "sha256").digest())
    return digest.hexdigest()
