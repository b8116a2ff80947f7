"""Opening our models for the benchmarks that run on the CPU."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfdefect.api.predict import TrainedModel, load
from tfdefect.inference.loading import is_saved_model
from tfdefect.startup import claim_process


def open_on_cpu(paths: Sequence[Path]) -> Iterator[tuple[str, TrainedModel]]:
    """Each model under a name. A run comes twice: in TensorFlow, and in the runtime that `predict` finds fastest."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    claim_process()  # as the commands do
    for path in paths:
        for fastest in (False, True) if is_saved_model(path) else (False,):
            predictor = load(path, fastest=fastest)
            yield f"{path.name}, {predictor.runtime.name}{' (fastest)' * fastest}", predictor


def require_classes(name: str, model: TrainedModel, classes: tuple[str, ...], data: Path) -> None:
    if model.metadata.classes != classes:
        raise SystemExit(f"{name} was not trained on the classes of {data}")
